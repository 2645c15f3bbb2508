"""The selectors of `soilcal.sklearn`, against other packages' selectors that do the same work."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pls4all.sklearn as pls4all
from boruta import BorutaPy
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_selection import SelectPercentile, f_regression

from benchmarks.data import make_mixture_training
from benchmarks.ikpls_peer import measure_fastest_algorithm
from benchmarks.report import UNCHECKED, Check, make_speedup_row, measure_best_time
from benchmarks.searches import IkplsUve, extrapolate_pls4all_ga, replay_with_ikpls
from soilcal import sklearn as soil
from soilcal.methods.method import derive_seed

SHAPES, QUICK_SHAPES = [(100, 200), (1430, 410)], [(60, 40)]
TARGET_SPEEDUP, SECONDS_PER_TIMING = 10, 0.3
COMPONENTS, SPA_BANDS, BORUTA_ROUNDS = 10, 30, 5


def _check_same_bands(selector, bands):
    selected = selector.get_support(indices=True)
    differing = len(np.setxor1d(selected, bands))
    return Check(f"{differing} of {len(selected)} bands differ", not differing)


def _time_fit(estimator, training):
    return measure_best_time(estimator.fit, training.x, training.y, budget=SECONDS_PER_TIMING)[0]


def _time_peer(name, make_peer, selector, training, is_deterministic=False):
    """Time the selector from `make_peer(fitted selector)`. Random searches select other bands."""
    peer = make_peer(selector)
    # pls4all warns when it keeps more bands than pass UVE's test.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        seconds = _time_fit(peer, training)
    if is_deterministic:
        return name, seconds, _check_same_bands(selector, peer.get_support(indices=True))
    return name, seconds, UNCHECKED


def _replay_search(selector, training):
    return replay_with_ikpls(selector.to_method(), training)


def _time_pls4all_ga(selector, training):
    return *extrapolate_pls4all_ga(training)[:2], UNCHECKED


def _time_ikpls_uve(selector, training):
    seconds, selection = measure_fastest_algorithm(
        lambda algorithm: IkplsUve(algorithm=algorithm).select(training)
    )
    return "ikpls", seconds, _check_same_bands(selector, selection.bands)


def _make_cases():
    """Return each selector, with the functions that time its peers."""
    time_pls4all = partial(_time_peer, "pls4all")

    def make_cars(_):
        return pls4all.CARSSelector(n_components=20, n_iterations=50, n_folds=10)

    def make_spa(_):
        return pls4all.SPASelector(SPA_BANDS)

    def make_uve(selector):
        return pls4all.UVESelector(n_components=COMPONENTS, noise_features=selector.n_features_in_)

    def make_vip(selector):
        band_count = int(selector.support_.sum())
        return pls4all.VIPSelector(band_count, n_components=COMPONENTS, scale_x=False)

    def make_percentile(selector):
        return SelectPercentile(f_regression, percentile=100 * selector.support_.mean() + 1e-6)

    def make_boruta(_):
        forest = RandomForestRegressor(max_features="sqrt", min_samples_split=5)
        # BorutaPy runs one round fewer than max_iter.
        return BorutaPy(forest, n_estimators=100, max_iter=BORUTA_ROUNDS + 1, random_state=0)

    return [
        (soil.CARS(), [partial(time_pls4all, make_cars)]),
        (soil.GA(), [_time_pls4all_ga, _replay_search]),
        (soil.FRFS(), [_replay_search]),
        (soil.RFE(), [_replay_search]),
        (soil.ACO(), [_replay_search]),
        (soil.ISE(), [_replay_search]),
        (soil.UVE(), [_time_ikpls_uve]),
        (soil.UVE(components=COMPONENTS, resamples=3), [partial(time_pls4all, make_uve)]),
        (soil.SPA(starts=1, max_bands=SPA_BANDS), [partial(time_pls4all, make_spa)]),
        (soil.VIP(components=COMPONENTS), [partial(time_pls4all, make_vip)]),
        (
            soil.Correlation(),
            [partial(_time_peer, "scikit-learn", make_percentile, is_deterministic=True)],
        ),
        (soil.Boruta(rounds=BORUTA_ROUNDS), [partial(_time_peer, "BorutaPy", make_boruta)]),
    ]


def measure_selector_classes(quick):
    warm_up = make_mixture_training(30, 6)
    for selector, _ in _make_cases():
        selector.fit(warm_up.x, warm_up.y)
    for shape in QUICK_SHAPES if quick else SHAPES:
        # With the classes' own seed, ikpls repeats the same subsets on the same folds.
        training = replace(make_mixture_training(*shape), seed=derive_seed(0, "all"))
        for selector, peer_timers in _make_cases():
            seconds, label = _time_fit(selector, training), "{}, {:,} x {}".format(selector, *shape)
            for time_peer in peer_timers:
                peer, peer_seconds, check = time_peer(selector, training)
                yield make_speedup_row(label, seconds, peer, peer_seconds, TARGET_SPEEDUP, check)
