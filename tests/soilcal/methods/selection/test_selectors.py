"""Each selector against an oracle or a slow, obvious version."""

from dataclasses import replace

import numpy as np
import pytest
from boruta import BorutaPy
from sklearn.cross_decomposition import PLSRegression
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from benchmarks.harness.reference_data import load_r_problem, load_r_values, load_soils
from soilcal.core.errors import InputError
from soilcal.methods.regression.cubist.regressor import Cubist
from soilcal.methods.regression.linear import LinearModel
from soilcal.methods.regression.local_pls.regressor import LocalPlsr
from soilcal.methods.regression.pls.regressor import Plsr
from soilcal.methods.regression.random_forest.regressor import RandomForest
from soilcal.methods.regression.regressor import Regressor, SubsetScorer, Training, TunedRegression
from soilcal.methods.regression.two_stage_scoring import (
    FINALIST_COUNT,
    SHORTLIST_SIZE,
    TrialScorer,
    TwoStageScorer,
)
from soilcal.methods.selection import (
    Aco,
    Boruta,
    Cars,
    Correlation,
    Frfs,
    Ga,
    Ise,
    Rfe,
    Spa,
    Uve,
    Vip,
)
from soilcal.methods.selection.search import ENGINES
from soilcal.methods.selection.selector import select_best_subset


def make_training(x, y, positions=None):
    positions = 1.0 + np.arange(x.shape[1]) if positions is None else positions
    return Training(x, y, np.arange(len(y)), positions, seed=3)


@pytest.fixture(scope="module")
def soil_training():
    dataset = load_soils("limesoda_sl125")
    x = dataset.spectra.to_signal("absorbance").values
    return make_training(x[::2, ::150].copy(), dataset.numbers["SOM"].values[::2].copy())


def make_linear_training(rows, bands):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, bands))
    return make_training(x, x[:, [2, 7, 11]] @ [1, 1, -1] + 0.2 * rng.normal(size=rows))


def compute_least_squares_rmsecv(training, bands):
    design = np.column_stack([np.ones(len(training.y)), training.x[:, bands]])
    folds, errors = training.assign_folds(), np.empty(len(design))
    for held_out in folds == np.unique(folds)[:, None]:
        solution = np.linalg.lstsq(design[~held_out], training.y[~held_out])[0]
        errors[held_out] = design[held_out] @ solution - training.y[held_out]
    return np.sqrt(np.mean(errors**2))


def fit_sklearn_coefficients(x, y, components):
    return PLSRegression(min(components, x.shape[1]), scale=False).fit(x, y).coef_[0]


class RecordingScorer(SubsetScorer):
    def __init__(self, scorer):
        self.scorer, self.scored_subsets = scorer, []

    def score(self, subsets):
        self.scored_subsets += [tuple(bands) for bands in subsets]
        return self.scorer.score(subsets)

    def rank(self, bands):
        return self.scorer.rank(bands)


class LeastSquaresScorer(SubsetScorer):
    def __init__(self, training):
        self.training = training

    def score(self, subsets):
        return np.array([compute_least_squares_rmsecv(self.training, bands) for bands in subsets])

    def rank(self, bands):
        return -self.score(bands[:, None])


def test_vip_matches_r():
    x, y, _ = load_r_problem()
    selection, expected = Vip(components=10).select(make_training(x, y)), load_r_values()["vip_10"]
    np.testing.assert_allclose(selection.findings.curves[0].y, expected, atol=1e-8)
    np.testing.assert_array_equal(selection.bands, np.flatnonzero(np.array(expected) >= 1))


def test_cars_finds_the_informative_bands_among_noise():
    assert {2, 7, 11} <= set(bands := Cars().select(make_linear_training(80, 200)).bands)
    assert len(bands) < 50


def test_cars_finds_the_two_water_bands_of_maize():
    corn = load_soils("corn_m5")
    positions = corn.spectra.grid.positions
    training = make_training(corn.spectra.values, corn.numbers["moisture"].values, positions)
    selections = [Cars().select(replace(training, seed=seed)) for seed in range(5)]
    assert [1908, 2108] in [positions[selection.bands].tolist() for selection in selections]
    assert np.median([selection.findings.chosen["rmsecv"] for selection in selections]) < 0.001
    assert selections[0].findings.curves[0].y[-1] > 0.005


def test_scorer_fits_match_scikit_learn_at_any_subset_size():
    training, rng = make_linear_training(30, 40), np.random.default_rng(0)
    scorer, order = Plsr().engine(training), rng.permutation(40)
    for size in 40, 25, 12, 4:
        bands, rows = np.sort(order[:size]), rng.random(30) < 0.8
        expected = fit_sklearn_coefficients(training.x[rows][:, bands], training.y[rows], 4)
        coefficients = scorer.fit(bands, rows[None], 4).compute_coefficients(4)[0]
        np.testing.assert_allclose(coefficients, expected, atol=1e-10)


def test_correlation_keeps_the_top_35_percent():
    training = make_linear_training(40, 949)
    r = np.corrcoef(training.x.T, training.y)[-1, :-1]
    assert set(Correlation().select(training).bands) == set(np.argsort(-np.abs(r))[:332])


def test_spa_matches_a_naive_implementation(soil_training):
    candidates = []
    for start in range(14):
        residuals, chain = soil_training.x - soil_training.x.mean(axis=0), [start]
        for _ in range(8):
            candidates.append((compute_least_squares_rmsecv(soil_training, chain), sorted(chain)))
            last = residuals[:, chain[-1]]
            residuals = residuals - np.outer(last, last @ residuals) / (last @ last)
            chain.append(np.linalg.norm(residuals, axis=0).argmax())
    error, bands = min(candidates)
    spa = Spa(max_bands=8)
    for selection in (
        spa.select(soil_training),
        spa.select_with_scorer(soil_training, LeastSquaresScorer(soil_training)),
    ):
        assert selection.bands.tolist() == bands
        assert selection.findings.chosen["rmsecv"] == pytest.approx(error, rel=1e-7)


def test_uve_stability_equals_a_loop_of_fits(soil_training):
    folds = soil_training.assign_folds(12)
    fits = [
        fit_sklearn_coefficients(soil_training.x[folds != k], soil_training.y[folds != k], 4)
        for k in range(12)
    ]
    selection = Uve(components=4, resamples=12).select(soil_training)
    real, noise = selection.findings.curves
    np.testing.assert_allclose(real.y, np.mean(fits, 0) / np.std(fits, 0, ddof=1), rtol=1e-6)
    assert (
        selection.bands.tolist() == np.flatnonzero(np.abs(real.y) > np.abs(noise.y).max()).tolist()
    )


def test_uve_noise_coefficients_match_an_augmented_fit(soil_training):
    folds = soil_training.assign_folds(5)
    noise = np.random.default_rng(0).random((len(soil_training.y), 6))
    x = np.hstack([soil_training.x, 1e-9 * noise])
    fits = np.array(
        [fit_sklearn_coefficients(x[folds != k], soil_training.y[folds != k], 4) for k in range(5)]
    )
    _, coefficients = Uve(components=4).fit_jackknife(soil_training, noise, folds)
    np.testing.assert_allclose(1e-9 * coefficients[:, -6:], fits[:, -6:], rtol=1e-5)


def test_ise_equals_dropping_one_band_at_a_time(soil_training):
    bands, candidates, scorer = list(range(14)), [], Plsr(components=3).engine(soil_training)
    while bands:
        candidates.append((scorer.score([np.array(bands)])[0], bands.copy()))
        x = soil_training.x[:, bands]
        del bands[
            np.argmin(np.abs(fit_sklearn_coefficients(x, soil_training.y, 3)) * x.std(axis=0))
        ]
    selection = Ise(components=3, drop=0).select(soil_training)
    assert selection.bands.tolist() == min(candidates)[1]
    np.testing.assert_allclose(
        selection.findings.curves[0].y, [error for error, _ in candidates[::-1]]
    )


def test_frfs_equals_a_greedy_loop(soil_training):
    subset, best = [], np.inf
    while True:
        trials = [
            (compute_least_squares_rmsecv(soil_training, [*subset, k]), k)
            for k in range(14)
            if k not in subset
        ]
        if min(trials)[0] >= best:
            break
        best, subset = min(trials)[0], [*subset, min(trials)[1]]
    assert Frfs(patience=1).select_with_scorer(
        soil_training, LeastSquaresScorer(soil_training)
    ).bands.tolist() == sorted(subset)


def test_boruta_agrees_with_borutapy():
    training = make_linear_training(200, 14)
    forest = RandomForestRegressor(max_features="sqrt", max_depth=5)
    oracle = BorutaPy(forest, n_estimators=30, max_iter=15, random_state=0)
    expected = np.flatnonzero(oracle.fit(training.x, training.y).support_)
    for race in True, False:
        np.testing.assert_array_equal(Boruta(race=race, trees=40).select(training).bands, expected)


each_search = pytest.mark.parametrize(
    "search",
    [
        Aco(),
        Rfe(),
        Frfs(),
        *(
            Ga(coding=coding, intervals=7, runs=5)
            for coding in ("binary", "interval", "real", "leardi")
        ),
    ],
    ids=lambda search: getattr(search, "coding", search.method),
)


@each_search
def test_a_search_scores_each_subset_once(soil_training, search):
    scorer = RecordingScorer(Plsr().engine(soil_training))
    search.select_with_scorer(soil_training, scorer)
    assert len(scorer.scored_subsets) == len(set(scorer.scored_subsets))
    assert all(bands and list(bands) == sorted(set(bands)) for bands in scorer.scored_subsets)


@each_search
def test_a_search_reports_the_score_of_its_selection(soil_training, search):
    scorer = Plsr().engine(soil_training)
    selection = search.select_with_scorer(soil_training, scorer)
    assert selection.findings.chosen["rmsecv"] == scorer.score([selection.bands])[0]


@pytest.mark.parametrize("search", [Aco(), Ga(), Ga(coding="real")], ids=["aco", "binary", "real"])
def test_a_population_beats_as_many_random_subsets(search):
    is_informative = np.arange(80) % 3 == 0

    class MismatchScorer(LeastSquaresScorer):
        def score(self, subsets):
            return np.array(
                [is_informative.sum() + len(s) - 2.0 * is_informative[s].sum() for s in subsets]
            )

    # The best of 3,000 random subsets misses about 24 bands.
    assert (
        search.select_with_scorer(
            make_linear_training(5, 80), MismatchScorer(None)
        ).findings.chosen["rmsecv"]
        <= 5
    )


def test_interval_coding_keeps_whole_intervals():
    bands = (
        Ga(coding="interval", intervals=8, generations=10)
        .select(make_linear_training(60, 40))
        .bands
    )
    assert {0, 1, 2} <= set(bands // 5)
    assert set(np.bincount(bands // 5)) <= {0, 5}


LEARDI = Ga(coding="leardi", runs=10, selections=3, max_bands=4, window=1)


def test_leardi_has_its_own_cross_validation_defaults():
    assert (LEARDI.folds, LEARDI.max_components) == (5, 15)


def test_leardi_limits_the_chromosome_size():
    training = make_linear_training(60, 60)
    scorer = RecordingScorer(Plsr().engine(training))
    LEARDI.select_with_scorer(training, scorer)
    assert max(map(len, scorer.scored_subsets[:300])) == 4


def test_leardi_reports_the_bands_common_to_all_selections():
    training = make_linear_training(60, 60)
    selection = LEARDI.select_with_scorer(training, Plsr().engine(training))
    common = set(selection.findings.band_sets["common"])
    assert {3, 8, 12} <= common <= set(training.positions[selection.bands])


@pytest.mark.parametrize(("rows", "verdict"), [(300, "suit"), (15, "overfitting")])
def test_leardi_warns_where_a_shuffled_target_can_be_fitted(rows, verdict):
    ga = Ga(coding="leardi", runs=1, selections=1, shuffles=4)
    assert verdict in ga.select(make_linear_training(rows, 40)).findings.notes[0]


def test_a_search_takes_its_engine_from_the_regressor():
    assert Rfe().resolve_defaults(Cubist()).engine == "cubist"
    assert (
        Rfe().resolve_defaults(LocalPlsr()) == Rfe().resolve_defaults(Plsr()) == Rfe(engine="plsr")
    )
    assert Rfe(engine="plsr").resolve_defaults(RandomForest()).engine == "plsr"


def test_a_new_regressor_scores_its_own_subsets(monkeypatch):
    class LeastSquares(Regressor):
        method: str = "least_squares"

        def fit(self, training):
            line = LinearRegression().fit(training.x, training.y)
            return TunedRegression(LinearModel(coefficients=line.coef_, intercept=line.intercept_))

    monkeypatch.setitem(ENGINES, "least_squares", LeastSquares)
    training = make_linear_training(80, 14)
    selection = Rfe(drop=0.3).resolve_defaults(LeastSquares()).select(training)
    x, folds = training.x[:, selection.bands], PredefinedSplit(training.assign_folds(5))
    errors = cross_val_predict(LinearRegression(), x, training.y, cv=folds) - training.y
    assert {2, 7, 11} <= set(selection.bands)
    assert selection.findings.chosen == {
        "engine": "least_squares",
        "rmsecv": pytest.approx(np.sqrt(np.mean(errors**2))),
    }


@pytest.mark.parametrize(
    "regressor", [Plsr(min_components=9, max_components=3), RandomForest(min_mtry=9, max_mtry=3)]
)
def test_minimum_above_maximum_is_rejected(regressor):
    with pytest.raises(InputError, match=r"min_\w+ is 9, above max_\w+, which is 3"):
        regressor.check(100, 100)


def test_two_stage_scorer_fully_scores_only_the_finalists():
    training, final_fits = make_linear_training(150, 60), []
    forest = RandomForest()

    def fit_final(subset):
        final_fits.append(subset.positions)
        return forest.fit_forest(subset, 30)

    scorer = TwoStageScorer(
        TrialScorer(training, fit_final), forest.build_two_stage_scorer(training).score.scorer
    )
    shortlist = scorer.shortlist_bands(np.array([2]), np.delete(np.arange(60), 2))
    assert len(shortlist) == SHORTLIST_SIZE
    assert {7, 11} <= set(shortlist)
    bands, _ = scorer.select_best([np.sort([2, band]) for band in shortlist])
    assert bands.tolist() in ([2, 7], [2, 11])
    assert len(final_fits) == 1 + FINALIST_COUNT


@pytest.mark.parametrize(("tolerance", "size"), [(0, 1), (0.03, 2), (0.5, 3)])
def test_a_tolerance_keeps_more_bands_but_not_all(tolerance, size):
    subsets = [np.arange(count) for count in (4, 3, 2, 1)]
    assert len(select_best_subset("", subsets, [1.01, 1.2, 1.02, 1.0], tolerance).bands) == size


def test_single_stage_search_scores_every_candidate_in_full():
    training = make_linear_training(40, 12).select_bands(np.array([1, 2, 7]))
    selection = Rfe(engine="cubist", race=False).select(training)
    folds = training.assign_folds(10)
    predicted = Cubist(committees=10, neighbors=0).predict_splits(
        training, folds != np.arange(10)[:, None]
    )
    expected = np.sqrt(np.mean((predicted[folds, np.arange(40)] - training.y) ** 2))
    assert selection.findings.curves[0].y[-1] == pytest.approx(expected)
