"""Error rates of acceptance tests, control charts and sample selection.

Run `python -m benchmarks.control`. Nothing is timed.
"""

import numpy as np

import soilcal
from benchmarks.harness.agreement import simulate_failure_rate
from benchmarks.harness.reference_data import load_soils
from soilcal.core.spectra import Spectra
from soilcal.interface.dataset import SoilDataset
from soilcal.quality import control_charts
from soilcal.quality.active_learning import compute_domain_scores, select_informative_rows
from soilcal.quality.control_charts import MAX_BASELINE_SCANS, ChartState

SERIES_COUNT, MONITORED_SCANS = 200, 20
PLSR = {"preprocess": [{"method": "snv"}], "regress": {"method": "plsr"}}
FOLDS = {"method": "kfold", "folds": 3}
DAYS = np.arange(1, MONITORED_SCANS + 1)
# The fraction of its reflectance that the white reference has lost on each day.
DISTURBANCES = {
    "undisturbed": 0 * DAYS,
    "a step of 5%": 0.05 + 0 * DAYS,
    "a step of 10%": 0.1 + 0 * DAYS,
    "a step of 20%": 0.2 + 0 * DAYS,
    "a drift of 0.5% a scan": 0.005 * DAYS,
    "a drift of 1% a scan": 0.01 * DAYS,
}


def calibrate(samples, target):
    options = {"recipe": PLSR, "validation": FOLDS, "group_by": False, "progress": False}
    soil_dataset = SoilDataset(target, [], lambda: (samples, []))
    return soilcal.calibrate(soil_dataset, [target], workers=1, **options).calibration


def measure_test_failure_rates():
    for rpd in (1.5, 2, 3, 4):
        unbiased, biased = (simulate_failure_rate(bias, rpd, 10_000) for bias in (0, 1))
        yield f"RPD {rpd}: an unbiased model fails {unbiased:.1%}, a biased one {biased:.1%}"


def find_alarms(chart_values, min_sds):
    """Return whether any chart signals, for each scan of `chart_values` (scans, quantities)."""
    charts = [ChartState(least_sd=sd) for sd in min_sds]
    scans = np.where(np.isnan(chart_values), None, chart_values)
    rules = [
        [chart.add_scan(value)[1] for chart, value in zip(charts, scan, strict=True)]
        for scan in scans
    ]
    return np.array([any(scan_rules) for scan_rules in rules])


def measure_chart_alarms(spread=1.0):
    """Yield alarm rates on simulated series, as no public data set has daily scans of one soil.

    A series is one real soil plus real repeat-scan deviations multiplied by `spread`.
    """
    dataset, rng = load_soils("yamsys_mir"), np.random.default_rng(0)
    values, soils = dataset.spectra.values, np.array(dataset.texts["soil_id"])
    groups = [
        scans_of_soil
        for soil in np.unique(soils)
        if len(scans_of_soil := values[soils == soil]) > 1
    ]
    noise = np.vstack(
        [
            (scans_of_soil - scans_of_soil.mean(0)) * (1 - 1 / len(scans_of_soil)) ** -0.5
            for scans_of_soil in groups
        ]
    )
    noise *= spread
    model = calibrate(dataset, "C")
    rmse = model.description.targets["C"].validation.rmse
    min_sds = control_charts.MIN_ABSORBANCE_SD, control_charts.MIN_PROPERTY_SD * rmse
    yield f"Repeat scans' mean absorbance has an SD of {noise.mean(axis=1).std():.4f}"
    for name, loss in DISTURBANCES.items():
        offsets, alarms = np.r_[np.zeros(MAX_BASELINE_SCANS), np.log10(1 - loss)], []
        for _ in range(SERIES_COUNT):
            soil = groups[rng.integers(len(groups))].mean(axis=0)
            scans = soil + rng.choice(noise, len(offsets), replace=False) + offsets[:, None]
            spectra = Spectra(values=scans, grid=dataset.spectra.grid, signal="absorbance")
            chart_values = np.c_[
                control_charts.compute_mean_absorbance(spectra),
                model.estimate(spectra).targets["C"].value,
            ]
            alarms.append(find_alarms(chart_values, min_sds)[MAX_BASELINE_SCANS:])
        alarms = np.array(alarms)
        detection_rates = ", ".join(
            f"{alarms[:, :n].any(axis=1).mean():.0%} within {n}" for n in (1, 3, 10, 20)
        )
        yield f"{name}: {alarms.mean():.1%} of scans signal; of series, {detection_rates}"


def measure_sample_selection():
    """Yield the test RMSE ratio of 15 selected to 15 random additions to a model of 30 soils."""
    for name, target in (("nirsoil", "Ciso"), ("geeves", "clay"), ("geeves", "total_carbon")):
        dataset, ratios = load_soils(name), []
        y = dataset.get_target(target).values
        for seed in range(10):
            rows = np.random.default_rng(seed).permutation(np.flatnonzero(~np.isnan(y)))
            initial_rows, test_rows, pool = np.split(rows, [30, 130])
            model = calibrate(dataset.select_rows(initial_rows), target)
            scores = compute_domain_scores(model, target, dataset.spectra.select_rows(pool))
            selected = select_informative_rows(model, target, scores, np.zeros(len(pool), bool), 15)
            errors = []
            for added in (pool[selected], pool[:15]):
                extended_model = calibrate(dataset.select_rows(np.r_[initial_rows, added]), target)
                estimate = extended_model.estimate(
                    dataset.spectra.select_rows(test_rows), extrapolate=True
                )
                errors.append(
                    np.sqrt(np.nanmean((estimate.targets[target].value - y[test_rows]) ** 2))
                )
            ratios.append(errors[0] / errors[1])
        yield f"{name}, {target}: {np.exp(np.mean(np.log(ratios))):.2f}"


if __name__ == "__main__":
    # A sealed cup is not repacked, so it is simulated with a fifth of the differences.
    for lines in (
        measure_test_failure_rates(),
        measure_chart_alarms(),
        measure_chart_alarms(0.2),
        measure_sample_selection(),
    ):
        print(*lines, sep="\n", flush=True)
