import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError
from scipy.signal import savgol_filter
from scipy.spatial import ConvexHull
from sklearn.preprocessing import minmax_scale, normalize

from benchmarks.harness.reference_data import load_r_problem, load_r_values, load_soils
from soilcal.core import serialization
from soilcal.core.errors import InputError
from soilcal.core.spectra import Spectra
from soilcal.methods.method import get_method_classes
from soilcal.methods.preprocessing import AnyStep
from soilcal.methods.preprocessing.chain import Chain, fit_chain
from tests.support.onnx_runtime import build_model, requires_wasm, run_as_onnx, run_as_wasm

pytestmark = pytest.mark.filterwarnings("error")

STEPS = TypeAdapter(list[AnyStep])
METHODS = [make_step.model_fields["method"].default for make_step in get_method_classes(AnyStep)]
PARAMETERS = {
    "trim": {"start": 420, "end": 700},
    "exclude": {"windows": [[450, 470]]},
    "splice": {"joins": [450, 700]},
    "resample": {"spacing": 7},
}
GAPPED_POSITIONS = np.r_[400:520:3.0, 600 + np.arange(40) ** 1.1 * 3]


def make_step(method, **parameters):
    return {"method": method, **parameters}


def apply_steps(spectra, *steps):
    chain = fit_chain(STEPS.validate_python(steps), spectra)
    return chain.apply(spectra.values), chain.grid


def make_spectra(positions=GAPPED_POSITIONS, signal="reflectance", unit="nm"):
    rng = np.random.default_rng(0)
    drift = rng.normal(0, 0.002, (12, len(positions))).cumsum(axis=1)
    values = 0.3 + 0.1 * np.sin(positions / 70) + drift
    return Spectra.from_arrays(values, positions, "reflectance", unit).to_signal(signal)


def assert_onnx_form_matches(chain, values, run_function=run_as_onnx):
    """Compare both forms of each operation, with degenerate rows in place of the first eight."""
    values = values.copy()
    values[0], values[1], values[2], values[3] = 0, 0.3, np.nan, -0.01
    values[4, 0], values[5, 20], values[6, -1], values[7, 10] = np.nan, np.nan, 0, -0.01
    assert chain.operations
    for operation in chain.operations:
        actual, values = run_function(operation.to_onnx, values), operation.apply(values)
        np.testing.assert_allclose(actual, values, rtol=1e-10, atol=1e-10, strict=True)


@pytest.mark.parametrize("signal", ["reflectance_percent", "absorbance"])
@pytest.mark.parametrize("method", METHODS)
class TestContract:
    @pytest.fixture
    def fitted_chain(self, method, signal):
        spectra = make_spectra(signal=signal)
        steps = STEPS.validate_python([make_step(method, **PARAMETERS.get(method, {}))])
        return fit_chain(steps, spectra), spectra.values

    def test_output_does_not_depend_on_the_batch(self, fitted_chain):
        chain, values = fitted_chain
        single_rows = np.concatenate([chain.apply(row[None]) for row in values])
        assert single_rows.shape == (len(values), len(chain.grid))
        assert np.isfinite(single_rows).all()
        np.testing.assert_allclose(single_rows, chain.apply(values), rtol=1e-12, atol=1e-12)

    def test_serialization_round_trip_preserves_output(self, fitted_chain):
        chain, values = fitted_chain
        loaded = serialization.loads(serialization.dumps(chain), Chain)
        np.testing.assert_array_equal(loaded.apply(values), chain.apply(values))

    def test_input_is_untouched(self, fitted_chain):
        chain, values = fitted_chain
        before = values.copy()
        assert not np.shares_memory(chain.apply(values), values)
        np.testing.assert_array_equal(values, before)

    def test_only_required_bands_are_read(self, fitted_chain):
        chain, values = fitted_chain
        chain = chain.select_bands(np.array([1, 5]))
        blanked = np.where(chain.get_required_bands(), values, np.nan)
        np.testing.assert_array_equal(chain.apply(blanked), chain.apply(values))

    def test_degenerate_row_does_not_affect_other_rows(self, fitted_chain):
        chain, values = fitted_chain
        degenerate = values.copy()
        degenerate[0], degenerate[1], degenerate[2], degenerate[3] = 0, 0.3, np.nan, -1e31
        degenerate[4, 20] = np.nan
        output = chain.apply(degenerate)
        assert not np.isinf(output).any()
        assert np.isnan(output[2]).all()
        np.testing.assert_allclose(output[5:], chain.apply(values)[5:], rtol=1e-12, atol=1e-12)
        assert chain.apply(values[:0]).shape == (0, len(chain.grid))

    def test_onnx_form_matches(self, fitted_chain):
        assert_onnx_form_matches(*fitted_chain)

    @requires_wasm
    def test_onnx_form_matches_in_wasm(self, fitted_chain):
        assert_onnx_form_matches(*fitted_chain, run_as_wasm)


@pytest.mark.parametrize("norm", ["area", "maximum", "range"])
def test_onnx_form_matches_for_each_norm(norm):
    spectra = make_spectra()
    chain = fit_chain(STEPS.validate_python([make_step("normalize", norm=norm)]), spectra)
    assert_onnx_form_matches(chain, spectra.values)


def test_onnx_hull_matches_for_concave_convex_linear_and_tied_spectra():
    spectra = make_spectra(np.arange(400.0, 1000))
    x, values = np.linspace(0, 1, 600), spectra.values.copy()
    values[8:] = np.sqrt(x), 0.1 + (x - 0.4) ** 2, 0.2 + 0.3 * x, values[8].round(2)
    chain = fit_chain(STEPS.validate_python([make_step("continuum_removal")]), spectra)
    assert_onnx_form_matches(chain, values)


def test_onnx_form_of_a_filter_stores_its_weights_once():
    spectra = make_spectra(np.arange(350.0, 2501))
    chain = fit_chain(STEPS.validate_python([make_step("savgol", window=101)]), spectra)
    assert len(build_model(chain.operations[0].to_onnx, spectra.values)) < 16 * 2151


@pytest.mark.parametrize(
    ("key", "steps", "tolerance"),
    [
        ("savgol_21_2_1", [make_step("savgol", window=21, order=2, derivative=1)], 1e-12),
        ("snv", [make_step("snv")], 1e-8),
        ("msc", [make_step("msc")], 1e-8),
        ("snv_detrend", [make_step("snv"), make_step("detrend")], 1e-8),
        ("continuum_removal", [make_step("continuum_removal")], 1e-8),
        ("splice_1000_1800", [make_step("splice", joins=[1000, 1800])], 2e-4),
    ],
)
def test_steps_match_r(key, steps, tolerance):
    spectra = Spectra.from_arrays(load_r_problem()[0], np.arange(1100, 2500, 2), "absorbance")
    if key in ("continuum_removal", "splice_1000_1800"):
        spectra = load_soils("geeves").spectra.select_rows(slice(2))
    output, grid = apply_steps(spectra, *steps)
    np.testing.assert_array_equal(grid.positions, load_r_values()[key]["wavelengths"])
    np.testing.assert_allclose(output[:2], load_r_values()[key]["values"], rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("parameters", "oracle"),
    [
        (make_step("absorbance"), lambda x: np.log10(1 / x)),
        (make_step("derivative"), np.diff),
        (make_step("derivative", order=2), lambda x: np.diff(x, 2)),
        (make_step("savgol", window=7, order=3), lambda x: savgol_filter(x, 7, 3)[:, 3:-3]),
        (
            make_step("savgol", window_nm=15, derivative=2),
            lambda x: savgol_filter(x, 9, 2, 2)[:, 4:-4],
        ),
        (make_step("savgol", window_nm=1, order=3), lambda x: savgol_filter(x, 5, 3)[:, 2:-2]),
        (make_step("normalize"), normalize),
        (make_step("normalize", norm="area"), lambda x: normalize(x, "l1")),
        (make_step("normalize", norm="maximum"), lambda x: normalize(x, "max")),
        (make_step("normalize", norm="range"), lambda x: minmax_scale(x, axis=1)),
        (make_step("standardize"), lambda x: (x - x.mean(0)) / x.std(0, ddof=1)),
    ],
)
def test_steps_match_their_definitions(parameters, oracle):
    spectra = make_spectra(np.arange(400, 600, 2.0))
    np.testing.assert_allclose(
        apply_steps(spectra, parameters)[0], oracle(spectra.values), atol=1e-12
    )


@pytest.mark.parametrize("signal", ["reflectance", "reflectance_percent", "absorbance"])
def test_every_signal_converts_to_the_same_reflectance(signal):
    np.testing.assert_allclose(
        apply_steps(make_spectra(signal=signal), make_step("reflectance"))[0], make_spectra().values
    )


@pytest.mark.parametrize("signal", ["reflectance", "reflectance_percent", "absorbance"])
def test_continuum_removal_matches_the_convex_hull(signal):
    output, _ = apply_steps(
        make_spectra(signal=signal), make_step("continuum_removal"), make_step("reflectance")
    )
    positions, row = GAPPED_POSITIONS[40:], make_spectra().values[0, 40:]
    floor = [[positions[0], 0], [positions[-1], 0]]
    vertices = np.sort(ConvexHull(np.r_[np.c_[positions, row], floor]).vertices)[:-2]
    np.testing.assert_allclose(
        output[0, 40:], row / np.interp(positions, positions[vertices], row[vertices])
    )


def test_resampling_matches_numpy_on_an_uneven_axis():
    output, grid = apply_steps(make_spectra(), make_step("resample", spacing=5))
    np.testing.assert_array_equal(grid.positions, np.r_[400:516:5, 600:766:5])
    np.testing.assert_allclose(
        output[0], np.interp(grid.positions, GAPPED_POSITIONS, make_spectra().values[0])
    )


@pytest.mark.parametrize(
    "parameters",
    [
        make_step("savgol"),
        make_step("derivative"),
        make_step("resample", spacing=100),
        make_step("continuum_removal"),
    ],
)
def test_steps_do_not_mix_bands_across_a_gap(parameters):
    spectra = make_spectra()
    changed = Spectra.from_arrays(
        spectra.values * np.where(GAPPED_POSITIONS > 550, GAPPED_POSITIONS / 500, 1),
        GAPPED_POSITIONS,
        "reflectance",
    )
    (before, grid), (after, _) = apply_steps(spectra, parameters), apply_steps(changed, parameters)
    left, right = grid.segments
    assert grid.positions[left].max() <= 517 and grid.positions[right].min() >= 600
    np.testing.assert_array_equal(before[:, left], after[:, left])


def test_narrow_gap_survives_resampling():
    spectra = make_spectra(np.arange(400, 500.0))
    windows = make_step("exclude", windows=[[452, 452], [495, 493]])
    assert apply_steps(spectra, windows, make_step("resample", spacing=5))[1].cuts == (11,)


def test_filter_drops_segments_shorter_than_its_window():
    spectra = make_spectra(np.arange(400, 500.0))
    windows = make_step("exclude", windows=[[452, 452], [495, 493]])
    _, grid = apply_steps(spectra, windows, make_step("savgol"))
    np.testing.assert_array_equal(grid.positions, np.r_[405:447, 458:488])


def test_uneven_segment_is_resampled_before_a_derivative():
    output, grid = apply_steps(
        Spectra.from_arrays(GAPPED_POSITIONS / 1000, GAPPED_POSITIONS, "reflectance"),
        make_step("derivative"),
    )
    for segment in grid.segments:
        np.testing.assert_allclose(output[0, segment], np.diff(grid.positions[segment])[0] / 1000)


def test_the_lucas_workflow_leaves_949_bands():
    _, grid = apply_steps(
        make_spectra(np.arange(400, 2500, 0.5)),
        make_step("resample", spacing=2),
        make_step("trim", start=500, end=2498),
        make_step("exclude", windows=[[1052, 1148]]),
        make_step("derivative"),
    )
    assert (len(grid), len(grid.segments)) == (949, 2)


@pytest.mark.parametrize("joins", [[], [1000], [1000, 1800], [700, 1000, 1800]])
def test_splice_removes_offsets_at_joins(joins):
    positions = np.arange(350, 2501.0)
    stepped = positions / 1e4 + sum(0.02 * (positions > join) for join in joins)
    declared = Spectra.from_arrays(stepped, positions, "reflectance", joins=tuple(joins))
    undeclared = Spectra.from_arrays(stepped, positions, "reflectance")
    for output, _ in (
        apply_steps(declared, make_step("splice")),
        apply_steps(undeclared, make_step("splice", joins=joins)),
    ):
        np.testing.assert_allclose(output[0], positions / 1e4 + 0.02 * bool(joins))


def test_splice_ignores_joins_outside_the_bands():
    positions = np.arange(350, 2501.0)
    spectra = Spectra.from_arrays(
        make_spectra(positions).values, positions, "reflectance", joins=(1000, 1800)
    )
    cuts = make_step("trim", start=1100), make_step("exclude", windows=[[1790, 1810]])
    np.testing.assert_array_equal(
        apply_steps(spectra, *cuts, make_step("splice"))[0], apply_steps(spectra, *cuts)[0]
    )


def test_resample_converts_wavenumbers_to_nm():
    spectra = Spectra.from_arrays(
        [0.1, 0.2, 0.5, 0.7], [10000, 8000, 5000, 4000], "reflectance", "cm-1"
    )
    output, grid = apply_steps(spectra, make_step("resample", spacing=250, unit="nm"))
    assert grid.unit == "nm"
    np.testing.assert_array_equal(grid.positions, np.arange(1000, 2501, 250))
    np.testing.assert_allclose(output[0, [0, 1, 4, 6]], [0.1, 0.2, 0.5, 0.7])


def test_nm_parameters_work_on_wavenumbers():
    spectra = make_spectra(np.arange(4000, 6001, 10.0), unit="cm-1")
    _, grid = apply_steps(spectra, make_step("trim", start=2000, end=2500, unit="nm"))
    assert grid.positions[[0, -1]].tolist() == [4000, 5000]
    # At the middle, 5000 cm-1, a step is 4 nm.
    assert len(apply_steps(spectra, make_step("savgol", window_nm=26))[1]) == len(spectra.grid) - 6


@pytest.mark.parametrize(
    ("steps", "code"),
    [
        ([make_step("splice", joins=[2600])], "join_out_of_range"),
        ([make_step("trim", start=1000, end=2000)], "too_few_bands"),
        ([make_step("exclude", windows=[[0, 2000]])], "too_few_bands"),
        ([make_step("savgol", window=101)], "too_few_bands"),
        ([make_step("resample", spacing=5000)], "too_few_bands"),
        ([make_step("resample", spacing=0.001)], "too_many_bands"),
        (
            [make_step("resample", spacing=0.1), make_step("savgol", window_nm=90)],
            "window_too_wide",
        ),
        ([make_step("snv"), make_step("absorbance")], "step_out_of_order"),
        ([make_step("standardize"), make_step("msc")], "flat_reference"),
    ],
)
def test_inapplicable_steps_are_rejected(steps, code):
    with pytest.raises(InputError) as raised:
        apply_steps(make_spectra(), *steps)
    assert raised.value.code == code


@pytest.mark.parametrize(
    "parameters",
    [
        make_step("savgol", window=10),
        make_step("savgol", window=3, order=3),
        make_step("savgol", window=5, window_nm=5),
        make_step("savgol", order=1, derivative=2),
        make_step("trim", start=900, end=500),
    ],
)
def test_contradictory_parameters_are_rejected(parameters):
    with pytest.raises(ValidationError):
        STEPS.validate_python([parameters])


@pytest.mark.parametrize("method", ["snv", "msc"])
def test_a_flat_spectrum_has_no_scatter_correction(method):
    chain = fit_chain(STEPS.validate_python([make_step(method)]), make_spectra())
    assert np.isnan(chain.apply(np.full((1, len(GAPPED_POSITIONS)), 0.1))).all()
