"""Time soilcal against other libraries, on one thread each, and check that results agree."""

import argparse
import os
import sys
import time
import traceback
from importlib import import_module

THREAD_SETTINGS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")

# Benchmark `a-b` is the function `measure_a_b` in the subject's module.
SUBJECTS = {
    "scoring": ["subsets", "resamples"],
    "searches": ["cars", "ga", "frfs", "rfe", "aco", "ise", "uve", "spa", "leardi"],
    "sklearn_transformers": ["fit-transform", "transform", "frame-transform"],
    "sklearn_selectors": ["selector-classes"],
    "local": ["local-derivative", "local-underived"],
    "multitask": ["dirty"],
    "trees": ["cubist-selection", "forest-selection", "two-stage"],
    "serving": ["serve-plsr", "serve-cubist", "serve-forest", "serve-auto"],
    "interfaces": ["imports", "calibrate-predict"],
    "batches": ["batch", "run"],
    "laboratory": ["later-values"],
    "responsiveness": ["busy", "restart", "two-workers"],
    "sharing": ["abuses"],
    "field_speed": ["field-map"],
    "scale": ["intake", "veris-run", "lucas", "auto-cpu", "auto-large", "auto-largest"],
    "sweep_routes": ["routes", "stored"],
    "sweep_methods": ["stages", "selectors", "regressors", "presets"],
}
MODULE_BY_BENCHMARK = {name: module for module, names in SUBJECTS.items() for name in names}


def parse_arguments():
    listing = "\n".join(f"  {module}: {' '.join(names)}" for module, names in SUBJECTS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"subjects and their benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="benchmarks or subjects; or all")
    parser.add_argument("--quick", action="store_true", help="tiny sizes: the times mean nothing")
    options = parser.parse_args()
    names = [
        name
        for requested in options.names or SUBJECTS
        for name in SUBJECTS.get(requested, [requested])
    ]
    if unknown := set(names) - set(MODULE_BY_BENCHMARK):
        parser.error(f"unknown: {', '.join(sorted(unknown))}. See --help.")
    return names, options.quick


def main():
    names, quick = parse_arguments()
    # Before numpy is loaded, and for every server that is started.
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, "1"))
    from benchmarks.harness.reference_data import SHARED_DIRECTORY
    from benchmarks.report import TABLE_HEADER, describe_machine

    if not SHARED_DIRECTORY.is_dir():
        sys.exit("The benchmarks need the reference data (../shared) beside this checkout.")
    print(describe_machine(), TABLE_HEADER, sep="\n\n", flush=True)
    failed = set()
    for name in names:
        started = time.perf_counter()
        try:
            module = import_module(f"benchmarks.{MODULE_BY_BENCHMARK[name]}")
            for row in getattr(module, f"measure_{name}".replace("-", "_"))(quick):
                print(row.format_line(show_verdict=not quick), flush=True)
                if not row.check.passed:
                    failed.add(name)
        except Exception:
            traceback.print_exc()
            failed.add(name)
        print(f"({name} took {time.perf_counter() - started:.0f} s)", file=sys.stderr)
    if failed:
        sys.exit(f"Failed or disagreed: {', '.join(sorted(failed))}")


if __name__ == "__main__":
    main()
