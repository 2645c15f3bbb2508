import signal
import subprocess

import pytest

from benchmarks.harness import simulated
from benchmarks.harness.servers import SOILCAL, make_environment, wait_until
from service import client


@pytest.mark.parametrize(("cancellation", "code"), [("Ctrl-C", 130), ("jobs cancel", 4)])
def test_command_exits_when_its_job_is_cancelled(soilcal, dataset, cancellation, code):
    slow_options = "--regress random_forest:trees=5000 --validation bootstrap:repeats=200"
    command = [
        *SOILCAL,
        *f"calibrate --dataset {dataset} -t SOC --model cli-slow {slow_options}".split(),
    ]
    with subprocess.Popen(
        command, env=make_environment(), stderr=subprocess.PIPE, text=True
    ) as process:
        first_line = process.stderr.readline()
        assert first_line.startswith("Job"), first_line
        job = first_line.split()[1].rstrip(";")
        try:
            wait_until(lambda: job in soilcal("jobs list --status running").out, 30)
            if cancellation == "Ctrl-C":
                process.send_signal(signal.SIGINT)
            else:
                soilcal(f"jobs cancel {job}")
            assert process.wait(30) == code
            assert "cancelled" in soilcal(f"jobs show {job}").out
        finally:
            soilcal(f"jobs cancel {job}")
            process.kill()


def test_job_stream_reconnects_after_a_read_error(admin, dataset, monkeypatch):
    stream, errors = admin.http.stream, [client.httpx.ReadError("reset")]

    def fail_once(*arguments):
        if errors:
            raise errors.pop()
        return stream(*arguments)

    monkeypatch.setattr(admin.http, "stream", fail_once)
    assert simulated.calibrate_model(admin, dataset, "cli-patient")["version"] == 1
