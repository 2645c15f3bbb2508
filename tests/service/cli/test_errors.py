import socket

import pytest


@pytest.mark.parametrize(
    ("line", "code", "expected_text"),
    [
        ("calibrate library.csv -t SOC", 1, "signal"),
        ("calibrate library.csv --signal absorbance -t carbon", 1, "SOC"),
        (
            "calibrate library.csv --signal absorbance -t SOC --regress plsr:components=NaN",
            1,
            "components",
        ),
        ("calibrate library.csv -t SOC --recipe missing.json", 1, "missing.json"),
        ("models show 'a/b?c'", 1, "soilcal:"),
        ("jobs show nothing", 1, "job_not_found"),
        ("calibrate missing.csv -t SOC", 2, "missing.csv"),
        ("calibrate -t SOC", 2, "--dataset"),
        ("calibrate -t SOC --dataset any --sheet A", 2, "cannot be combined"),
        ("calibrate library.csv -t SOC --unit %", 2, "NAME=VALUE"),
        ("calibrate library.csv -t SOC --recipe auto --select cars", 2, "not both"),
        ("compare library.csv -t SOC", 2, "what to compare"),
        ("jobs list --url nowhere", 2, "http://"),
        ("jobs list --key wrong", 6, "invalid_key"),
        ("jobs list --key ''", 6, "SOILCAL_KEY"),
    ],
)
def test_error_names_its_cause_on_stderr_only(soilcal, line, code, expected_text):
    result = soilcal(f"{line} --json")
    assert (result.code, result.out) == (code, "") and expected_text in result.err


def test_unreachable_server_gives_exit_code_5(soilcal):
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        assert (
            soilcal(f"jobs list --url http://127.0.0.1:{unlistening_socket.getsockname()[1]}").code
            == 5
        )
