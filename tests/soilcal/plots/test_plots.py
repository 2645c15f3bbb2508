"""The data that each plot draws."""

import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import soilcal
from benchmarks.harness.simulated import make_soil_table
from soilcal import plots

CARS = {"select": {"method": "cars", "runs": 10}}
# matplotlib would parse the first label as an invalid formula, and hide the second.
LABELS = [r"$\north$", "_south"]


@pytest.fixture(scope="module")
def dataset():
    table = make_soil_table().with_columns(
        texture=pl.Series(LABELS * 20), remark=pl.format("near {}", "sample_id")
    )
    return soilcal.read(table, "absorbance", units={"SOC": "%"})


@pytest.fixture(scope="module")
def model(dataset):
    return soilcal.calibrate(dataset, ["SOC", "clay"], CARS, progress=False)


@pytest.fixture(scope="module")
def leaderboard(dataset):
    recipes = [{"regress": {"method": "pcr", "components": count}} for count in (1, 3, 90)]
    return soilcal.compare(dataset, "SOC", recipes, progress=False)


@pytest.fixture
def ax():
    return Figure().subplots()


def test_figure_is_created_without_axes(dataset):
    ax = plots.plot_scores(dataset)
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)


def test_spectra_are_drawn_on_the_given_axes(dataset, ax):
    assert plots.plot_spectra(dataset, ax=ax) is ax
    np.testing.assert_array_equal(
        np.array(ax.collections[0].get_segments())[..., 1], dataset.spectra
    )


def test_preprocessed_spectra_break_at_a_gap(dataset, ax):
    plots.plot_spectra(
        dataset, preprocess=[{"method": "exclude", "windows": [[1300, 1500]]}], ax=ax
    )
    x = ax.collections[0].get_paths()[0].vertices[:, 0]
    [gap] = np.flatnonzero(np.isnan(x))
    assert x[gap - 1] < 1300 < 1500 < x[gap + 1]


def test_wavenumbers_descend(dataset, ax):
    options = {"wavelengths": dataset.wavelengths, "axis_unit": "cm-1"}
    plots.plot_spectra(soilcal.read(dataset.spectra, "absorbance", **options), ax=ax)
    assert (ax.xaxis_inverted(), ax.get_xlabel()) == (True, "Wavenumber (cm⁻¹)")


def test_scores_are_those_of_the_frame(dataset, ax):
    plots.plot_scores(dataset, (3, 1), ax=ax)
    expected = dataset.compute_pca(3).scores.select("PC3", "PC1").to_numpy()
    np.testing.assert_allclose(ax.collections[0].get_offsets(), expected)


def test_numeric_column_sets_the_colors(dataset, ax):
    colors = plots.plot_scores(dataset, color_by="SOC", ax=ax).collections[0].get_facecolors()
    green_by_value = colors[np.argsort(dataset.table["SOC"]), 1]  # viridis rises in green
    assert (np.diff(green_by_value) >= 0).all()
    assert np.ptp(green_by_value) > 0.8


def test_labels_are_drawn_as_plain_text(dataset, ax):
    plots.plot_scores(dataset, color_by="texture", ax=ax).figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().texts] == [r"\$\north\$", "_south"]


def test_predictions_are_those_of_the_frame(model, ax):
    plots.plot_predictions(model, "clay", ax=ax)
    expected = model.held_out.filter(target="clay").select("predicted", "observed").to_numpy()
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), expected)
    assert ax.get_xlim() == ax.get_ylim()


def test_selected_bands_are_those_of_the_model(model, ax):
    points = plots.plot_selected_bands(model, "SOC", ax=ax).collections[0].get_offsets()
    assert points[:, 0].tolist() == model.description.targets["SOC"].bands


def test_frequencies_are_drawn_as_percentages(model, ax):
    stems = plots.plot_selected_bands(model, "SOC", frequency=True, ax=ax).collections[0]
    expected = np.array(model.calibration.diagnostics.targets["SOC"].band_frequency) * [1, 100]
    np.testing.assert_allclose(np.array(stems.get_segments())[:, 1], expected)


def test_trace_has_its_minimum_at_the_selected_band_count(model, ax):
    curve, guide = plots.plot_selector_trace(model, "SOC", ax=ax).lines
    band_count = len(model.description.targets["SOC"].bands)
    assert curve.get_xdata()[np.argmin(curve.get_ydata())] == guide.get_xdata()[0] == band_count


def test_comparison_has_the_intervals_of_the_recipes_that_ran(leaderboard, ax):
    plots.plot_comparison(leaderboard, ax=ax)
    intervals = [line[:, 0] for lines in ax.collections[::2] for line in lines.get_segments()]
    np.testing.assert_array_equal(intervals, leaderboard[:2].select("rmse_lower", "rmse_upper"))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["1: pcr", "0: pcr"]


@pytest.mark.parametrize(
    ("function", "source", "options", "message"),
    [
        (plots.plot_spectra, "dataset", {"color_by": "pH"}, "no column 'pH'"),
        (plots.plot_spectra, "dataset", {"color_by": "remark"}, "'remark', which has 40 labels"),
        (plots.plot_scores, "dataset", {"components": (0, 1)}, r"got \(0, 1\)"),
        (plots.plot_scores, "dataset", {"components": (1, 50)}, "have only 39"),
        (plots.plot_predictions, "model", {}, r"\['SOC', 'clay'\]; got None"),
        (plots.plot_selector_trace, "model", {"target": "SOC", "curve": 7}, "got 7"),
        (plots.plot_comparison, "leaderboard", {"target": "pH"}, "got 'pH'"),
    ],
)
def test_invalid_argument_is_rejected_without_a_figure(request, function, source, options, message):
    figure_numbers = pyplot.get_fignums()
    with pytest.raises(soilcal.InputError, match=message):
        function(request.getfixturevalue(source), **options)
    assert pyplot.get_fignums() == figure_numbers


@pytest.mark.parametrize("function", [plots.plot_selected_bands, plots.plot_selector_trace])
def test_selection_plots_require_a_selector(dataset, function):
    model = soilcal.calibrate(dataset, "SOC", {"regress": {"method": "pcr"}}, progress=False)
    with pytest.raises(soilcal.InputError, match="no band selection of its own for 'SOC'"):
        function(model)
