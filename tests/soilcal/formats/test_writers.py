import csv
import io
import json
from datetime import UTC, date, datetime
from xml.etree import ElementTree

import pytest

from benchmarks.harness.reference_data import get_shared_path
from soilcal.formats.tables.cells import escape_formula
from soilcal.formats.writers.export_filter import ExportFilter
from soilcal.formats.writers.geojson import write_geojson
from soilcal.formats.writers.modus import ModusEvent, write_modus
from soilcal.formats.writers.modus_codes import get_modus_element, get_modus_test_id, get_modus_unit
from soilcal.formats.writers.result_table import Analyte, ResultTable
from soilcal.formats.writers.results_csv import write_csv
from soilcal.formats.writers.senaite import write_senaite
from tests.support.files import assert_input_error

SOC, CLAY = Analyte("SOC", "%", "Walkley-Black"), Analyte("clay", "%")
EVENT = ModusEvent("batch", "lab", datetime(2027, 1, 4, tzinfo=UTC))
NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"


def make_prediction(reported, status="ok"):
    reported_fields = {"reported": reported, "reported_lower": "1.0", "reported_upper": "3.0"}
    value = float(reported.lstrip("<>")) + 0.001
    return {"value": value, "lower": 1.01, "upper": 2.99, "status": status} | reported_fields


def make_result(sample, reported="2.5", status="ok", **overrides):
    reasons = [] if status == "ok" else [{"code": "far", "message": "Far out."}]
    fields = {"id": sample, "status": status, "reasons": reasons, "model": "soil", "version": 2}
    return fields | {"predictions": {"SOC": make_prediction(reported, status)}} | overrides


def make_result_table(results, analytes=(SOC,), metadata=None, **location):
    """Build a result table. Columns shorter than `results` are padded with None."""

    def pad_columns(columns):
        return {name: cells + [None] * (len(results) - len(cells)) for name, cells in columns}

    columns = pad_columns(location.items()), pad_columns((metadata or {}).items())
    return ResultTable.from_json(json.dumps(results).encode(), analytes, *columns)


RESULTS = [
    make_result("=1+1"),
    make_result("extrapolated", "77.7", "rejected"),
    make_result("doubtful", "1.5", "caution"),
    make_result("negative", "-0.5"),
    make_result("low", "<0.2"),
    make_result('<a>&,"\1', "3.5"),
]
TABLE = make_result_table(
    RESULTS, metadata={"Status": ["@x"]}, longitude=[-9.5], latitude=[38], depth_bottom_cm=[20]
)


def decode_blocks(blocks):
    return b"".join(blocks).decode()


def export_csv_rows(*arguments):
    return list(csv.DictReader(io.StringIO(decode_blocks(write_csv(*arguments)), newline="")))


def export_modus(tables, export_filter=None, event=EVENT):
    document = ElementTree.fromstring(
        decode_blocks(write_modus(tables, export_filter or ExportFilter([SOC]), event))
    )
    assert_valid_modus(document)
    return document


def assert_valid_modus(document):
    """Assert the constraints of the official schema, which may not be redistributed."""

    def assert_children(element, *required, optional=()):
        tags = [child.tag for child in element]
        assert len(set(tags)) == len(tags) and {*required} <= {*tags} <= {*required, *optional}, (
            tags
        )

    (event,) = document
    assert_children(event, "EventMetaData", "LabMetaData", "EventSamples")
    assert_children(event.find("EventMetaData"), "EventCode", "EventType", optional=["EventDate"])
    assert_children(event.find("LabMetaData"), "LabName", optional=["ProcessedDate"])
    datetime.fromisoformat(event.findtext("LabMetaData/ProcessedDate"))
    refs, *samples = event.find("EventSamples/Soil")
    assert refs.tag == "DepthRefs" and {sample.tag for sample in samples} == {"SoilSample"}
    for ref in refs:
        assert_children(
            ref, "Name", "StartingDepth", "EndingDepth", "DepthUnit", optional=["ColumnDepth"]
        )
        assert 0 <= int(ref.findtext("StartingDepth")) <= int(ref.findtext("EndingDepth"))
        assert int(ref.findtext("ColumnDepth", "1")) > 0 and int(ref.get("DepthID")) > 0
    for sample in samples:
        assert_children(sample, "SampleMetaData", "Depths", optional=["Comments"])
        assert_children(
            sample.find("SampleMetaData"), "SampleNumber", optional=["FMISSampleID", "Geometry"]
        )
        (depth,) = sample.find("Depths")
        assert [ref.get("DepthID") for ref in refs].count(depth.get("DepthID")) == 1
        assert len(depth.find("NutrientResults"))
    for nutrient in document.iter("NutrientResult"):
        required_tags = "Element", "Value", "ValueUnit", "ModusTestID", "ValueType"
        assert_children(nutrient, *required_tags, "ValueDesc")
        assert all(map(nutrient.findtext, required_tags)) and float(nutrient.findtext("Value")) >= 0
        assert nutrient.findtext("ValueType") in ("Measured", "Percent", "Calculated", "Index")
        assert nutrient.find("ValueDesc").get(NIL) == "true"


def test_csv_has_the_reported_values():
    rows = export_csv_rows([TABLE], [SOC], ["Status"])
    assert [row["SOC"] for row in rows] == ["2.5", "", "1.5", "-0.5", "<0.2", "3.5"]
    assert [rows[0][name] for name in ("sample_id", "status", "Status_")] == ["'=1+1", "ok", "'@x"]
    assert [rows[0][name] for name in ("SOC_lower", "model", "version")] == ["1.0", "soil", "2"]
    assert (rows[1]["SOC_upper"], rows[1]["reasons"]) == ("", "far")
    assert rows[5]["sample_id"] == RESULTS[5]["id"]


def test_rejected_property_does_not_blank_other_properties():
    mixed = {"SOC": make_prediction("2.5"), "clay": make_prediction("90", "rejected")}
    tables = [
        make_result_table([make_result("a", status="rejected", predictions=mixed)], [SOC, CLAY])
    ]
    (row,) = export_csv_rows(tables, [SOC, CLAY])
    assert (row["SOC"], row["SOC_status"], row["clay"]) == ("2.5", "ok", "")


def test_csv_formula_escaping_matches_the_scalar_version():
    ids = ["-1", "-1,5", "+A", "'=x", "\t1", "a\nb", "-", "@", "-1e5", "-1\n", "é"]
    rows = export_csv_rows([make_result_table([make_result(sample) for sample in ids])], [SOC])
    assert [row["sample_id"] for row in rows] == [escape_formula(sample) for sample in ids]


def test_result_from_before_reporting_rules_keeps_its_full_number():
    old = {"id": "a", "status": "ok", "reasons": []}
    old["predictions"] = {"SOC": {"value": 64.38583759633015, "status": "ok"}}
    (row,) = export_csv_rows(
        [ResultTable.from_json(json.dumps([old]).encode(), [SOC], origin=("m", 3))], [SOC]
    )
    assert (row["SOC"], row["SOC_lower"], row["version"]) == ("64.38583759633015", "", "3")


@pytest.mark.parametrize("name", ["*", "^SOC$", "status", "a{}b", "value"])
def test_no_name_of_a_property_or_column_is_special(name):
    analytes = [Analyte(name), SOC]
    result = make_result(
        "a", predictions={name: make_prediction("7.0"), "SOC": make_prediction("2.5")}
    )
    tables = [make_result_table([result], analytes, {name: ["x"]})]
    cells = list(export_csv_rows(tables, analytes, [name])[0].values())
    assert (cells[2], cells[7], cells[-1]) == ("7.0", "2.5", "x")
    (feature,) = json.loads(decode_blocks(write_geojson(tables, analytes, [name])))["features"]
    assert list(feature["properties"].values())[-3:] == ["x", "7.0", "2.5"]
    assert [
        element.text for element in export_modus(tables, ExportFilter(analytes)).iter("Value")
    ] == ["7.0", "2.5"]


def test_geojson_has_the_full_number_beside_the_reported_one():
    features = json.loads(decode_blocks(write_geojson([TABLE, TABLE], [SOC])))["features"]
    first, rejected, *_, low, _ = (feature["properties"] for feature in features)
    assert len(features) == 12 and features[1]["geometry"] is None
    assert features[0]["geometry"] == {"type": "Point", "coordinates": [-9.5, 38]}
    assert (first["sample_id"], first["SOC"], first["SOC_reported"]) == ("=1+1", 2.501, "2.5")
    assert (rejected["SOC"], rejected["SOC_reported"], low["SOC_reported"]) == (None, None, "<0.2")


def test_geojson_without_results_is_valid():
    assert json.loads(decode_blocks(write_geojson([], [SOC])))["features"] == []


def test_senaite_omits_unexportable_samples():
    added = [
        make_result('5" core', "12"),
        make_result("end"),
        make_result("=1+1", instrument="second"),
    ]
    export_filter = ExportFilter([SOC])
    written = decode_blocks(
        write_senaite([TABLE, make_result_table(added)], export_filter, {"SOC": "Org C"})
    )
    assert written == ",Org_C,end\n'=1+1,2.5,\n5\" core,12,\nend,,\n"
    expected_reasons = [
        "Far out",
        "Far out",
        "negative",
        "<0.2",
        "comma",
        "'end'",
        "another instrument",
    ]
    held_back = export_filter.held_back
    assert held_back["id"].to_list() == [result["id"] for result in RESULTS[1:] + added[1:]]
    assert all(
        word in message
        for word, message in zip(expected_reasons, held_back["message"], strict=True)
    )


def test_senaite_includes_caution_on_request():
    assert "doubtful,1.5," in decode_blocks(
        write_senaite([TABLE], ExportFilter([SOC], ("ok", "caution")))
    )


def test_colliding_senaite_keywords_are_rejected():
    with assert_input_error("bad_keywords"):
        decode_blocks(write_senaite([], ExportFilter([Analyte("Ca"), Analyte("Ca++")])))


UNEXPORTABLE_RESULTS = {
    "below the range": (make_result("bad", "<0.2"), "<0.2"),
    "above the range": (make_result("bad", ">12"), ">12"),
    "no interval": (
        make_result("bad", predictions={"SOC": {"value": 2.5, "reported": "2.5", "status": "ok"}}),
        "no interval",
    ),
    "unreleased": (
        make_result(
            "bad", status="caution", reasons=[{"code": "unreleased_version", "message": ""}]
        ),
        "not released",
    ),
}


@pytest.mark.parametrize("case", UNEXPORTABLE_RESULTS)
@pytest.mark.parametrize("output_format", ["modus", "senaite"])
def test_unexportable_values_are_omitted_despite_include_caution(case, output_format):
    unexportable, expected_reason = UNEXPORTABLE_RESULTS[case]
    tables, export_filter = (
        [make_result_table([unexportable, make_result("good")])],
        ExportFilter([SOC], ("ok", "caution")),
    )
    blocks = (
        write_modus(tables, export_filter, EVENT)
        if output_format == "modus"
        else write_senaite(tables, export_filter)
    )
    content = decode_blocks(blocks)
    assert "good" in content and "bad" not in content
    assert expected_reason in export_filter.held_back["message"].item()


def test_modus_units_follow_its_nomenclature():
    units = [get_modus_unit(Analyte("CEC", unit)) for unit in ("meq/100 g", "cmol(+)/kg")]
    assert units == ["meq/100 g", "cmol/kg"]


def test_modus_holds_back_a_value_where_senaite_holds_back_its_sample():
    mixed = {"SOC": make_prediction("2.5"), "clay": make_prediction("31", "caution")}
    results = [
        make_result("mixed", status="caution", predictions=mixed),
        make_result("only carbon"),
    ]
    tables, export_filter = [make_result_table(results, [SOC, CLAY])], ExportFilter([SOC, CLAY])
    assert [element.text for element in export_modus(tables, export_filter).iter("Element")] == [
        "OC",
        "OC",
    ]
    assert export_filter.held_back["properties"].to_list() == [["clay"], ["clay"]]
    with assert_input_error("nothing_to_export"):
        decode_blocks(write_senaite(tables, ExportFilter([SOC, CLAY])))
    assert "mixed,2.5," in decode_blocks(write_senaite(tables, ExportFilter([SOC])))


def test_modus_element_order_matches_the_public_example():
    document = export_modus([TABLE])
    example = ElementTree.parse(get_shared_path("samples/modus/MODUS_RESULT_SOIL_DATA_EXAMPLE.xml"))

    def assert_same_order(element, expected_element):
        assert element.attrib.keys() - {NIL} == expected_element.attrib.keys()
        order = [child.tag for child in expected_element]
        children = [child for child in element if child.tag not in ("Geometry", "Comments")]
        assert children == sorted(children, key=lambda child: order.index(child.tag))
        for child in children:
            assert_same_order(child, expected_element.find(child.tag))

    assert_same_order(document, example.getroot())


def test_modus_has_the_exportable_samples():
    document = export_modus([TABLE])
    assert [value.text for value in document.iter("Value")] == ["2.5", "3.5"]
    assert [number.text for number in document.iter("SampleNumber")] == ["=1+1", '<a>&,"?']
    assert [ref.findtext("ColumnDepth") for ref in document.iter("DepthRef")] == ["20", None]
    assert document.findtext(".//Geometry") == "POINT (-9.5 38.0)"
    assert [*document.iter("Comments")][1].text == (
        "Predicted from spectra by model soil, version 2. SOC 3.5 (ok, interval 1.0 to 3.0)."
    )


def test_modus_without_exportable_samples_is_rejected():
    with assert_input_error("nothing_to_export"):
        export_modus([make_result_table(RESULTS[1:4])])


@pytest.mark.parametrize(
    ("metadata", "collected", "day"),
    [
        ({"scan date": ["2026-10-01"] * 2}, None, None),
        ({"Sampling date": ["2026-10-01", "2026-10-01 09:30"]}, None, "2026-10-01"),
        ({"collected": ["2026-10-01", "2026-10-02"]}, None, None),
        ({"collected": ["01/10/2026", "2026-13-45"]}, None, None),
        ({"collected": ["2026-10-01"] * 2}, date(2026, 9, 3), "2026-09-03"),
    ],
)
def test_event_date_is_the_unique_collection_date(metadata, collected, day):
    event = ModusEvent("batch", "lab", EVENT.processed, collected)
    document = export_modus(
        [make_result_table([make_result("a"), make_result("b")], metadata=metadata)], event=event
    )
    assert document.findtext(".//EventDate") == day


@pytest.mark.parametrize(
    ("name", "method", "element", "code"),
    [
        ("SOM", "loss on ignition", "OM", "S-SOM-LOI.15"),
        ("LOI", None, "OM", "S-SOM-LOI.15"),
        ("SOC (%)", "Dry combustion", "OC", "S-TOC.16"),
        ("SOC", "Walkley-Black, colorimetric", "OC", "UNSPECIFIED"),
        ("pH (H2O)", "1:2.5", "pH", "S-PH-1:2.5.02.07"),
        ("pH", "1:2 in 0.01 M CaCl2", "pH", "S-PH-1:2.02.08"),
        ("pH_CaCl2", "1:2.5", "pH", "UNSPECIFIED"),
        ("pH", "1:10 water", "pH", "UNSPECIFIED"),
        ("pH_buffer", "SMP", "BpH", "S-BPH-SMPB.02"),
        ("pH_buffer", "1:1 water", "BpH", "UNSPECIFIED"),
        ("pH", "Sikora buffer", "BpH", "UNSPECIFIED"),
        ("clay", "Pipette", "Clay", "S-CLAY-SED.11"),
        ("clay_silt", "pipette", "clay_silt", "UNSPECIFIED"),
        ("K_Mg", "Mehlich 3", "K_Mg", "UNSPECIFIED"),
        ("P_index", "Olsen", "P_index", "UNSPECIFIED"),
        ("P_tot", None, "P_tot", "UNSPECIFIED"),
        ("sand_fine", None, "sand_fine", "UNSPECIFIED"),
        ("P_Olsen", None, "P", "S-P-BIC.01.03"),
        ("P", "Olsen by ICP", "P", "UNSPECIFIED"),
        ("P", "modified Olsen", "P", "UNSPECIFIED"),
        ("P", "Bray-1", "P", "S-P-B1-1:10.01.03"),
        ("P", "Bray 1 (1:10)", "P", "S-P-B1-1:10.01.03"),
        ("P", "Bray 1:7", "P", "UNSPECIFIED"),
        ("P", "Bray 1, 1:7", "P", "UNSPECIFIED"),
        ("P", "Mehlich 3 ICP-OES", "P", "S-P-M3.04"),
        ("P", "Mehlich 3", "P", "UNSPECIFIED"),
        ("P", "Olsen + colorimetric", "P", "UNSPECIFIED"),
        ("EC", "1:5", "EC", "S-EC-1:5.03"),
        ("Mg", "S-MG-NH4AC.05", "Mg", "S-MG-NH4AC.05"),
        ("pH", "S-pH-1:5H2O.02", "pH", "S-pH-1:5H2O.02"),
        ("water", " S-0.3BAR.14", "water", "S-0.3BAR.14"),
    ],
)
def test_modus_codes_are_never_guessed(name, method, element, code):
    analyte = Analyte(name, method=method)
    assert (get_modus_element(analyte), get_modus_test_id(analyte)) == (element, code)
