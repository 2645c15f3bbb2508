"""Prediction statuses under distribution shift, and for two soils scanned under one id.

`python -m benchmarks.shifts [plsr] [PART...]` prints the tables; the default recipe is `auto`.
"""

import sys
from functools import partial
from itertools import product

import numpy as np

from benchmarks.harness.handheld import HandheldTask
from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.spectral_shifts import (
    DERIVATIVE_PLSR,
    compute_outcomes,
    draw_different_pairs,
    find_repeat_pairs,
    fit_model,
    fit_three_folds,
    load_task,
    load_wet_mixture,
    predict_under_one_id,
    shift_axis,
    simulate_panel,
    with_values,
)
from soilcal.core.grid import Grid
from soilcal.core.spectra import Spectra
from soilcal.model.estimates import OK

OUTCOMES = ("ok", "no value", "looks moist", "given and wrong")
# Each set's carbon column and its factor to percent. Organic matter is taken as 58% carbon.
CARBON = {
    "limesoda_sl125": ("SOM", 0.58),
    "limesoda_sp231": ("SOM", 0.58),
    "limesoda_ssp58": ("SOC", 0.1),
    "geeves": ("total_carbon", 1),
    "geeves_moisture_dry": ("total_carbon", 1),
}
HANDHELD_TASKS = [
    ("geeves", "clay"),
    ("geeves_moisture_dry", "total_carbon"),
    ("nirsoil", "Ciso"),
    ("icraf_isric", "SOC"),
    ("limesoda_sl125", "SOM"),
]
SCAN_COUNTS, MIXTURES = (1, 2, 3, 5), ((1, 1), (2, 1), (3, 2), (4, 1))


def print_outcomes(case, outcomes):
    print(
        f"| {case} | {' | '.join(f'{outcomes[name].mean():.0%}' for name in OUTCOMES)} |",
        flush=True,
    )


def measure_moisture(recipe):
    dry, carbon = load_task("geeves_moisture_dry", "total_carbon")
    models = fit_three_folds(dry, carbon, recipe)
    for case, wet_fraction in {
        "dry": 0,
        "a trace": 0.1,
        "damp": 0.25,
        "moist": 0.5,
        "wet": 1,
    }.items():
        print_outcomes(
            f"Dry soil: {case}", compute_outcomes(models, load_wet_mixture(wet_fraction), carbon)
        )
    for offset in (2, -5, 10):
        print_outcomes(
            f"Dry soil: axis off by {offset} nm",
            compute_outcomes(models, shift_axis(dry, offset), carbon),
        )
    models = fit_three_folds(load_wet_mixture(0.5), carbon, recipe)
    for case, wet_fraction in {"moist": 0.5, "dry": 0}.items():
        print_outcomes(
            f"Moist soil: {case}", compute_outcomes(models, load_wet_mixture(wet_fraction), carbon)
        )


def measure_instruments(recipe):
    for calibration_instrument, other_instrument in (("m5", "mp5"), ("mp5", "m5")):
        spectra, oil = load_task(f"corn_{calibration_instrument}", "oil")
        models = fit_three_folds(spectra, oil, recipe)
        for scan_instrument in (calibration_instrument, other_instrument):
            print_outcomes(
                f"Corn {calibration_instrument}: {scan_instrument}",
                compute_outcomes(models, load_task(f"corn_{scan_instrument}", "oil")[0], oil),
            )
    models = [(fit_model(*load_task("geeves", "total_carbon"), recipe), np.ones(100, bool))]
    print_outcomes(
        "Geeves: another laboratory",
        compute_outcomes(models, *load_task("geeves_moisture_dry", "total_carbon")),
    )


def measure_axes_and_non_soils(recipe):
    spectra, nitrogen = load_task("nirsoil", "Nt")
    models = fit_three_folds(spectra, nitrogen, recipe)
    for offset in (0, 2, -5, 10):
        print_outcomes(
            f"nirsoil: axis off by {offset} nm",
            compute_outcomes(models, shift_axis(spectra, offset), nitrogen),
        )
    maize = with_values(
        spectra, np.resize(load_task("corn_m5", "oil")[0].values, spectra.values.shape)
    )
    panels = {
        "a white panel": simulate_panel(spectra, 0.99),
        "a grey one": simulate_panel(spectra, 0.4),
    }
    for case, non_soil in (panels | {"maize": maize}).items():
        print_outcomes(
            f"nirsoil: {case}", compute_outcomes(models, non_soil, np.full(len(non_soil), np.nan))
        )


def cross_validate_by_site(case, spectra, y, sites, recipe):
    models = []
    for site in np.unique(sites[np.isfinite(y)]):
        is_training = (sites != site) & np.isfinite(y)
        model = fit_model(
            spectra.select_rows(is_training),
            y[is_training],
            recipe,
            site=sites[is_training].tolist(),
        )
        models.append((model, (sites == site) & np.isfinite(y)))
    print_outcomes(case, compute_outcomes(models, spectra, y))
    site_rates = (
        compute_outcomes([site_model], spectra, y)["given and wrong"].mean()
        for site_model in models
    )
    print(f"  by site: {', '.join(f'{rate:.0%}' for rate in site_rates)}", file=sys.stderr)


def measure_sites(recipe):
    grid = Grid.from_positions(np.r_[450.0:1000:5, 1080:1690:5], "nm")
    sources = {name: load_task(name, target) for name, (target, _) in CARBON.items()}
    pooled = [
        spectra.to_signal("absorbance").to_grid(grid).values[:125]
        for spectra, _ in sources.values()
    ]
    cross_validate_by_site(
        "Four sets: the fifth, carbon",
        Spectra(values=np.vstack(pooled), grid=grid, signal="absorbance"),
        np.concatenate([y[:125] * CARBON[name][1] for name, (_, y) in sources.items()]),
        np.repeat(list(sources), [len(spectra) for spectra in pooled]),
        recipe,
    )
    north = load_soils("limesoda_sp231").numbers["y_32654"].values
    strips = (north.argsort().argsort() * 5 // len(north)).astype(str)
    for target in ("SOM", "pH", "Clay"):
        case = f"Four strips of SP.231: the fifth, {target}"
        cross_validate_by_site(case, *load_task("limesoda_sp231", target), strips, recipe)
    site_labels = np.array(load_soils("yamsys_mir").texts["site"])
    for target in ("C", "CEC_eff", "P_tot"):
        case = f"Four sites of yamsys: the fifth, {target}"
        cross_validate_by_site(case, *load_task("yamsys_mir", target), site_labels, recipe)


def measure_repeats(recipe):
    def print_ok_rate(case, spectra, models, make_pairs):
        statuses = [
            predict_under_one_id(model, spectra, make_pairs(held_out)).status
            for model, held_out in models
        ]
        print(f"| {case} | {np.mean(np.concatenate(statuses) == OK):.1%} | | | |", flush=True)

    soils = np.unique(load_soils("yamsys_mir").texts["soil_id"], return_inverse=True)[1]
    tasks = [("yamsys_mir", "C"), ("yamsys_mir", "pH"), ("geeves", "clay"), ("nirsoil", "CEC")]
    tasks += [(f"limesoda_{name}", "Clay") for name in ("sl125", "sp231", "ssp58", "nrw115")]
    for name, target in tasks:
        spectra, y = load_task(name, target)
        models = fit_three_folds(spectra, y, recipe, soils if name == "yamsys_mir" else None)
        case = f"{name} {target}"
        print_ok_rate(
            f"{case}: two soils",
            spectra,
            models,
            lambda held_out, y=y: draw_different_pairs(y, held_out),
        )
        if name == "yamsys_mir":
            print_ok_rate(
                f"{case}: repeats",
                spectra,
                models,
                lambda held_out: find_repeat_pairs(soils, held_out),
            )
            # Like a version stored by 0.2.0, which has no repeatability from its calibration.
            models = [(model.fit_repeatability(None), held_out) for model, held_out in models]
            case += ", no repeats known"
            print_ok_rate(f"{case}: two soils", spectra, models, partial(draw_different_pairs, y))
            print_ok_rate(f"{case}: repeats", spectra, models, partial(find_repeat_pairs, soils))


def measure_handheld(recipe):
    """Print a separate table for simulated hand-held scans."""
    columns = [f"ok, {count} scans" for count in SCAN_COUNTS] + ["ok and covered"]
    columns += [f"ok, two soils {first}+{second}" for first, second in MIXTURES]
    print(f"\n| Task, noise, calibration scans | {' | '.join(columns)} |")
    print("|---" * (len(columns) + 1) + "|")
    for (name, target), noise_level, scan_count in product(HANDHELD_TASKS, (0.5, 1, 2), (1, 5)):
        task = HandheldTask(name, target, noise_level, scan_count, recipe)
        results = [task.predict_repeats(count) for count in SCAN_COUNTS]
        covered = [((e.lower <= y) & (y <= e.upper))[e.status == OK] for e, y in results[1:]]
        fractions = [np.mean(estimate.status == OK) for estimate, _ in results]
        fractions.append(np.concatenate(covered).mean())
        fractions += [np.mean(task.predict_mixtures(counts).status == OK) for counts in MIXTURES]
        cells = " | ".join(f"{fraction:.1%}" for fraction in fractions)
        print(f"| {name} {target}, {noise_level}, {scan_count} | {cells} |", flush=True)


def main():
    parts = {
        "moisture": measure_moisture,
        "instruments": measure_instruments,
        "axes_and_non_soils": measure_axes_and_non_soils,
        "sites": measure_sites,
        "repeats": measure_repeats,
        "handheld": measure_handheld,
    }
    print(f"| Model: input | {' | '.join(OUTCOMES)} |\n|---|---|---|---|---|")
    for name in [name for name in parts if name in sys.argv] or parts:
        parts[name](DERIVATIVE_PLSR if "plsr" in sys.argv else "auto")


if __name__ == "__main__":
    main()
