"""Local PLSR at the size of the `continental-local` paper, as a batch on one worker.

soilcal is timed from the CSV upload to the stored results. The peer starts from arrays in memory.
"""

import numpy as np

from benchmarks.data import TARGET, SyntheticSoils, make_mixtures
from benchmarks.ikpls_peer import fit_ikpls
from benchmarks.report import check_agreement, make_speedup_row, measure_call
from benchmarks.service import TWO_FOLDS, calibrate, start_service, upload_soils

COMPONENTS = 20


def measure_local_derivative(quick):
    yield _compare_local_plsr(quick, derivative=1, target=4)


def measure_local_underived(quick):
    yield _compare_local_plsr(quick, derivative=0, target=2)


def _compare_local_plsr(quick, derivative, target):
    sizes = (300, 100, 50, 40, 20) if quick else (8971, 949, 400, 3846, 500)
    samples, bands, neighbors, queries, timed_count = sizes
    soils = make_mixtures(samples + queries, bands + derivative, properties=(TARGET,))
    # Round as the CSV files do.
    absorbance, y = soils.absorbance.round(6), soils.properties[TARGET][:samples].round(6)
    local = {"neighbors": neighbors, "components": COMPONENTS, "distance": "euclidean"}
    recipe = {
        "preprocess": [{"method": "derivative"}] * derivative,
        "regress": {"method": "local_plsr", **local},
    }
    seconds, predicted = _predict_batch(
        SyntheticSoils(soils.positions, absorbance[:samples], {TARGET: y}),
        SyntheticSoils(soils.positions, absorbance[samples:], {}),
        recipe,
    )
    training_x, query_x = np.split(np.diff(absorbance, derivative), [samples])
    squares = np.vecdot(training_x, training_x)

    def predict_with_ikpls(rows):
        nearest = np.argpartition(squares - 2 * rows @ training_x.T, neighbors)[:, :neighbors]
        # With more bands than neighbours, the algorithm that forms no X'X is the faster.
        fits = (fit_ikpls(1, training_x[near], y[near], COMPONENTS) for near in nearest)
        pairs = zip(fits, rows.copy(), strict=True)
        return [local.predict(row[None], COMPONENTS).item() for local, row in pairs]

    peer_seconds, expected = min(
        measure_call(predict_with_ikpls, query_x[:timed_count]) for _ in range(2)
    )
    kind = "derivative" if derivative else "underived"
    return make_speedup_row(
        f"Local PLSR, a batch of {queries:,}: {neighbors} of {samples:,} x {bands} {kind} bands",
        seconds,
        f"a loop over ikpls, from {timed_count}",
        peer_seconds * queries / timed_count,
        target,
        check_agreement(predicted[:timed_count], expected, 1e-4, scale=y.std()),
    )


def _predict_batch(training_soils, query_soils, recipe):
    """Return the best time of two batches, and the unclipped predictions."""
    with start_service() as service:
        client = service.client
        files = [("file", query_soils.write_csv(service.directory / "scans.csv"))]
        calibrate(
            client, upload_soils(service, training_soils), "local", recipe, validation=TWO_FOLDS
        )
        fields = {"model": "local", "signal": "absorbance", "extrapolate": True}

        def submit():
            return client.wait_for_result(client.upload("/v1/batches", files, **fields))["batch"]

        seconds, batch = min(measure_call(submit) for _ in range(2))
        results = client.get(f"/v1/batches/{batch}/results")["results"]
    predictions = (result["predictions"][TARGET] for result in results)
    return seconds, [prediction["unclipped"] or prediction["value"] for prediction in predictions]
