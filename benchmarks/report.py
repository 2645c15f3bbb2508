"""Timing helpers and the rows of the results table."""

import os
import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_info

TABLE_HEADER = "| Work | soilcal | Peer | Ratio | Target | Check |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Check:
    text: str = ""
    passed: bool = True


UNCHECKED = Check()


@dataclass(frozen=True)
class Row:
    label: str
    measurement: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    meets_target: bool = True
    check: Check = UNCHECKED

    def format_line(self, show_verdict):
        verdict = (
            (": met" if self.meets_target else ": MISSED") if self.target and show_verdict else ""
        )
        check_text = self.check.text if self.check.passed else f"FAILED: {self.check.text}"
        cells = (
            self.label,
            self.measurement,
            self.peer,
            self.ratio,
            self.target + verdict,
            check_text,
        )
        return f"| {' | '.join(cells)} |"


def make_speedup_row(label, seconds, peer, peer_seconds, target, check=UNCHECKED):
    """Return a row whose target is a speedup of at least `target` over the peer."""
    ratio, peer_text = peer_seconds / seconds, f"{peer}: {format_duration(peer_seconds)}"
    return Row(
        label,
        format_duration(seconds),
        peer_text,
        f"{ratio:.1f}x",
        f"{target}x",
        ratio >= target,
        check,
    )


def make_cost_row(label, seconds, peer, peer_seconds, max_ratio, check):
    """Return a row whose target is at most `max_ratio` times the peer's time."""
    ratio, peer_text = seconds / peer_seconds, f"{peer}: {format_duration(peer_seconds)}"
    cost = f"costs {ratio:.2f}x"
    return Row(
        label,
        format_duration(seconds),
        peer_text,
        cost,
        f"at most {max_ratio}x",
        ratio <= max_ratio,
        check,
    )


def check_agreement(actual, expected, tolerance, scale=None):
    """Check the largest difference relative to `scale`, which defaults to `expected`."""
    error = np.max(np.abs(np.subtract(actual, expected) / (expected if scale is None else scale)))
    return Check(f"differ by {error:.0e} (limit {tolerance:.0e})", bool(error <= tolerance))


def format_duration(seconds):
    return (
        f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{1 + (seconds < 10)}f} s"
    )


def format_gigabytes(size):
    return f"{size / 1e9:.2f} GB"


def measure_call(function, *arguments, **options):
    """Return the wall time of one call, and its result."""
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def measure_best_time(function, *arguments, budget=0.5):
    """Call `function` repeatedly for `budget` seconds; return the best time and the result."""
    times = []
    while not times or sum(times) < budget:
        seconds, result = measure_call(function, *arguments)
        times.append(seconds)
    return min(times), result


def describe_machine():
    cpuinfo = Path("/proc/cpuinfo")
    cpu_match = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    kernels = {
        f"{pool['internal_api']} {pool['version']}, {pool.get('architecture')} kernel"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    settings = [
        f"{name}={value}" for name, value in os.environ.items() if "OPENBLAS" in name.split("_")
    ]
    return (
        f"{cpu_match[1] if cpu_match else platform.processor()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}, "
        f"Python {platform.python_version()}, load {psutil.getloadavg()[0]:.1f}\n"
        f"BLAS: {'; '.join(kernels)} ({' '.join(sorted(settings))})"
    )
