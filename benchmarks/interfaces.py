"""The same small and large jobs through Python, HTTP and the command line."""

import subprocess
import sys
from functools import partial

import soilcal
from benchmarks.data import TARGET, make_mixtures
from benchmarks.harness.servers import SOILCAL, make_environment
from benchmarks.report import (
    Row,
    check_agreement,
    format_duration,
    make_speedup_row,
    measure_best_time,
)
from benchmarks.service import PLSR, calibrate, start_service, upload_dataset


def _run_command(*command, **settings):
    env = make_environment(**settings)
    process = subprocess.run(list(map(str, command)), env=env, capture_output=True, text=True)
    assert process.returncode in (0, 3), process.stderr  # 3 says that some spectra were rejected.


def measure_imports(quick):
    def measure_statement(statement):
        return measure_best_time(
            _run_command, sys.executable, "-c", statement, budget=0 if quick else 4
        )[0]

    soilcal_import, peer_import = "import soilcal", "import sklearn"
    yield make_speedup_row(
        soilcal_import,
        measure_statement(soilcal_import),
        peer_import,
        measure_statement(peer_import),
        1,
    )
    yield Row(
        statement_with_names := "from soilcal import load, read",
        format_duration(measure_statement(statement_with_names)),
    )


def measure_calibrate_predict(quick):
    """Time each interface, including file reading. The command line starts its own service."""
    budget = 0 if quick else 5
    with start_service() as service:
        command = partial(_run_command, *SOILCAL, home=service.directory / "own")
        for sample_count, scan_count in [(40, 5)] if quick else [(100, 5), (2000, 20_000)]:
            yield from _calibrate_and_predict(service, command, sample_count, scan_count, budget)
        yield Row(
            "soilcal models list",
            format_duration(measure_best_time(command, "models", "list", budget=budget)[0]),
        )


def _calibrate_and_predict(service, command, samples, scan_count, budget):
    client, name, output_path = service.client, f"of-{samples}", service.directory / "results.csv"
    dataset_path = make_mixtures(samples, 200).write_csv(service.directory / "dataset.csv")
    scans = make_mixtures(scan_count, 200, seed=1).write_csv(service.directory / "scans.csv")
    signal, use_batch = ("--signal", "absorbance"), scan_count > 1000

    def calibrate_in_python():
        dataset = soilcal.read(dataset_path, signal="absorbance")
        return soilcal.calibrate(dataset, TARGET, PLSR, progress=False)

    def predict_over_http():
        files, fields = [("file", scans)], {"signal": "absorbance"}
        if not use_batch:
            return client.upload(f"/v1/models/{name}/predict", files, **fields)
        batch = client.wait_for_result(client.upload("/v1/batches", files, model=name, **fields))[
            "batch"
        ]
        return client.get(f"/v1/batches/{batch}/results")

    stages = ("--target", TARGET, "--model", name, "--regress", "plsr:components=10")
    times, (model, *_) = _measure_functions(
        budget,
        calibrate_in_python,
        lambda: calibrate(client, upload_dataset(client, dataset_path), name, PLSR),
        lambda: command("calibrate", dataset_path, *signal, *stages),
    )
    yield Row(f"PLSR of {samples:,} x 200: Python; HTTP; command line", times)

    output = ("--output", output_path, "--force", *["--batch"] * use_batch)
    times, (table, response, _) = _measure_functions(
        budget,
        lambda: model.predict(soilcal.read(scans, signal="absorbance")),
        predict_over_http,
        lambda: command("predict", name, scans, *signal, *output),
    )
    http_values = [result["predictions"][TARGET]["value"] or 0 for result in response["results"]]
    check = check_agreement(table[TARGET].fill_null(0).to_list(), http_values, 1e-9, scale=1)
    yield Row(f"Predicting {scan_count:,} x 200: Python; HTTP; command line", times, check=check)


def _measure_functions(budget, *functions):
    """Time each function after one warm-up call. Return the times as text, and the results."""
    results = [function() for function in functions]
    return "; ".join(
        format_duration(measure_best_time(function, budget=budget)[0]) for function in functions
    ), results
