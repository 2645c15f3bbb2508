"""ONNX export and the offline setting on the command line."""

from pathlib import Path

import pytest


@pytest.fixture
def model_name(soilcal, model, request):
    name = f"cli-{request.node.originalname[-50:]}"
    soilcal(f"models import {name} {soilcal(f'models export {model} --json').json['file']}")
    return name


@pytest.mark.parametrize(
    ("options", "filename"), [("--format onnx", "shared-1.onnx"), ("-o a.ONNX", "a.ONNX")]
)
def test_export_saves_the_onnx_file(soilcal, admin, model, options, filename):
    assert soilcal(f"models export {model} {options} --json").json["file"] == filename
    expected = admin.request("GET", f"/v1/models/{model}/versions/1/export?format=onnx").content
    assert Path(filename).read_bytes() == expected


def test_onnx_export_refuses_to_include_samples(soilcal, model):
    result = soilcal(f"models export {model} --format onnx --include-samples")
    assert result.code == 2 and "no sample ids" in result.err


def test_setting_is_changed_and_shown(soilcal, model_name):
    assert "is disabled" in soilcal(f"models offline {model_name}").out
    assert "laboratory" in soilcal(f"models offline {model_name} --enable").out
    assert soilcal(f"models offline {model_name} --json").json == {"enabled": True}
    assert soilcal(f"models offline {model_name} --disable --json").json == {"enabled": False}


def test_predict_key_exports_only_after_enabling(soilcal, model_name, key_for):
    key = key_for("predict")["Authorization"].split()[1]
    command = f"models export {model_name} -o app.onnx --key {key}"
    assert "is disabled" in soilcal(command).err and not Path("app.onnx").exists()
    soilcal(f"models offline {model_name} --enable")
    assert soilcal(command).code == 0 and Path("app.onnx").exists()
