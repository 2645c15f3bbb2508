import numpy as np

from soilcal.field.mapping.legend import build_legend


def test_classes_have_round_limits():
    legend = build_legend(np.linspace(1, 4, 100))
    assert [entry.lower for entry in legend] == [None, 1.5, 2, 2.5, 3, 3.5]
    assert [legend[index].label for index in (0, 1, -1)] == ["under 1.5", "1.5 to 2", "3.5 or more"]


def test_colours_span_the_viridis_scale():
    colors = [entry.color for entry in build_legend(np.linspace(1, 4, 100))]
    assert (colors[0], colors[-1], len(set(colors))) == ("#440154", "#fde725", 6)


def test_an_outlier_does_not_change_the_limits():
    values = np.linspace(1, 4, 100)
    assert build_legend(np.append(values, 1000)) == build_legend(values)


def test_a_constant_value_has_one_class():
    [entry] = build_legend(np.full(5, 2.5))
    assert (entry.lower, entry.label) == (None, "2.50")
