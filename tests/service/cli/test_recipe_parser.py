from service.cli import recipe_parser

EXCLUDE_STEP = {"method": "exclude", "windows": [[1350, 1420], [1800, 1960]], "unit": "nm"}


def test_lists_and_exponents_are_not_split():
    text = "exclude:windows=[[1350,1420],[1.8e+3,1960]],unit=nm + snv"
    assert recipe_parser.parse_steps(text) == [EXCLUDE_STEP, {"method": "snv"}]


def test_formatted_method_round_trips():
    assert recipe_parser.parse_method(recipe_parser.format_method(EXCLUDE_STEP)) == EXCLUDE_STEP
