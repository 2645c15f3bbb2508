"""The size, speed and memory of an exported `auto` model, beside the server's own computation.

`python -m benchmarks.onnx_speed CACHE_DIRECTORY` prints the table of docs/benchmarks/onnx.md.
"""

import argparse
import gzip
import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
from threadpoolctl import threadpool_limits

import soilcal
from benchmarks.harness.onnx_comparison import compare_outputs, predict_as_server
from benchmarks.harness.reference_data import load_soil_table
from benchmarks.harness.wasm_runtime import run_in_wasm
from benchmarks.report import (
    TABLE_HEADER,
    Check,
    Row,
    describe_machine,
    format_duration,
    make_cost_row,
    measure_call,
)
from soilcal.core.spectra import Spectra
from soilcal.model.onnx_export import export_onnx

TARGETS = ["SOC", "clay", "pH_H2O"]
VALIDATION = {"method": "holdout", "fraction": 0.8}
SAMPLE_COUNTS = [1000, 3643]
BATCH_SIZE, ROUND_COUNT, RUN_COUNT = 1000, 5, 50
MAX_MEGABYTES, MAX_TIME_RATIO = 15, 20


def sample_soils(sample_count, seed=0):
    return load_soil_table("icraf_isric").sample(sample_count, shuffle=True, seed=seed)


def load_calibration(sample_count, cache_directory):
    """Load the `auto` calibration on `sample_count` soils. Fit it first if it is not cached."""
    path = cache_directory / f"icraf_isric_{sample_count}.soilcal"
    if not path.exists():
        cache_directory.mkdir(parents=True, exist_ok=True)
        dataset = soilcal.read(sample_soils(sample_count), "reflectance")
        soilcal.calibrate(dataset, TARGETS, validation=VALIDATION).save(path)
    return soilcal.load(path).calibration


def check_outputs(calibration, expected, actual):
    comparison = compare_outputs(calibration, expected, actual)
    text = f"differ by {comparison.max_error:.0e} SD, {comparison.mismatch_count} mismatches"
    return Check(text, comparison.is_equal)


def time_single_spectra(calibration, file, spectra):
    """Return the median seconds of a run in wasm, of one on the server, and of a load in wasm."""
    wasm_seconds, server_seconds, load_seconds = [], [], []
    for row in range(ROUND_COUNT):
        spectrum = spectra.select_rows(slice(row, row + 1))
        run = run_in_wasm(file, {"spectra": spectrum.values}, RUN_COUNT)
        wasm_seconds += run.run_seconds
        load_seconds.append(run.load_seconds)
        server_seconds += [
            measure_call(calibration.estimate, spectrum)[0] for _ in range(RUN_COUNT)
        ]
    return map(np.median, (wasm_seconds, server_seconds, load_seconds))


def run_natively(file, values):
    """Return a batch's seconds and outputs, and the process's peak megabytes before and after."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    memory = [read_peak_megabytes()]
    session = onnxruntime.InferenceSession(file, options)
    session.run(None, {"spectra": values[:1]})
    memory.append(read_peak_megabytes())
    seconds, outputs = measure_call(session.run, None, {"spectra": values})
    memory.append(read_peak_megabytes())
    names = [output.name for output in session.get_outputs()]
    return seconds, dict(zip(names, outputs, strict=True)), np.subtract(memory[1:], memory[0])


def read_peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def measure_export(sample_count, cache_directory):
    calibration = load_calibration(sample_count, cache_directory)
    grid, signal = calibration.mean.grid, calibration.mean.signal
    values = sample_soils(BATCH_SIZE, seed=1)[:, -len(grid) :].to_numpy(order="c")
    spectra = Spectra(values=values, grid=grid, signal=signal)
    label = f"{sample_count:,} soils"

    export_seconds, file = measure_call(export_onnx, calibration, "icraf", 1)
    megabytes = len(file) / 1e6
    size_text = f"{megabytes:.1f} MB ({len(gzip.compress(file)) / 1e6:.1f} MB gzipped)"
    size_target = f"under {MAX_MEGABYTES} MB" if sample_count <= 1000 else ""
    yield Row(f"{label}: file", size_text, "", "", size_target, megabytes < MAX_MEGABYTES)
    yield Row(f"{label}: export", format_duration(export_seconds))

    expected = predict_as_server(calibration, spectra)
    batch_run = run_in_wasm(file, {"spectra": values})
    check = check_outputs(calibration, expected, batch_run.outputs)
    wasm_seconds, server_seconds, load_seconds = time_single_spectra(calibration, file, spectra)
    yield Row(f"{label}: load in wasm", format_duration(load_seconds))
    yield make_cost_row(
        f"{label}: one spectrum in wasm",
        wasm_seconds,
        "server",
        server_seconds,
        MAX_TIME_RATIO,
        check,
    )

    server_text = f"server: {format_duration(measure_call(calibration.estimate, spectra)[0])}"
    batch_label = f"{label}: {BATCH_SIZE:,} spectra"
    yield Row(f"{batch_label} in wasm", format_duration(batch_run.run_seconds[0]), server_text)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, outputs, memory = pool.submit(run_natively, file, values).result()
    check = check_outputs(calibration, expected, outputs)
    yield Row(f"{batch_label} natively", format_duration(seconds), server_text, check=check)
    memory_text = "{:.0f} MB for one spectrum, {:.0f} MB for the batch".format(*memory)
    yield Row(f"{label}: native peak memory", memory_text)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.onnx_speed", description=__doc__)
    parser.add_argument("cache_directory", type=Path, help="where fitted models are stored")
    parser.add_argument("--samples", type=int, nargs="+", default=SAMPLE_COUNTS, metavar="COUNT")
    options = parser.parse_args()
    threadpool_limits(1)
    print(describe_machine(), TABLE_HEADER, sep="\n\n", flush=True)
    passed = True
    for sample_count in options.samples:
        for row in measure_export(sample_count, options.cache_directory):
            print(row.format_line(show_verdict=True), flush=True)
            passed &= row.check.passed
    if not passed:
        sys.exit("The ONNX file and the server disagree.")


if __name__ == "__main__":
    main()
