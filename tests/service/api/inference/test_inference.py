"""The Open Inference Protocol, through `tritonclient` and as plain JSON."""

import json
import socket
from contextlib import ExitStack

import numpy as np
import onnxruntime
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from benchmarks.harness import simulated
from benchmarks.harness.servers import wait_until
from models_store.settings import Settings
from service.api.core.concurrency_limits import MAX_INLINE_BODY_BYTES
from service.server import run_embedded_service

MODEL = "inference"
BAND_COUNT = len(simulated.WAVELENGTHS)
OUTPUT_NAMES = ["value", "lower", "upper", "status", "reason"]
LENGTH_HEADER = "Inference-Header-Content-Length"


def make_spectra(count):
    """Return soils, of which the second is far outside the domain and the third lacks a band."""
    spectra = simulated.make_soil_table(count, seed=4)[:, 3:].to_numpy(order="c", writable=True)
    spectra[1] += 0.2 * np.sin(np.arange(BAND_COUNT))
    spectra[2, 20] = np.nan
    return spectra


SPECTRA = make_spectra(5)
LARGE_SPECTRA = make_spectra(MAX_INLINE_BODY_BYTES // (8 * BAND_COUNT) + 1)


@pytest.fixture(scope="module", autouse=True)
def model_file(admin, dataset):
    simulated.calibrate_model(admin, dataset, MODEL, targets=["SOC", "clay"])
    return admin.request("GET", f"/v1/models/{MODEL}/versions/1/export").content


@pytest.fixture
def headers(key_for):
    """New headers for each test, since tritonclient adds its own to the dictionary."""
    return key_for("predict", "inference-app")


@pytest.fixture
def client(admin):
    with triton.InferenceServerClient(admin.http.base_url.netloc.decode()) as client:
        yield client


@pytest.fixture
def two_versions(admin, model_file, unique_name):
    """A model under a policy: version 1 is the champion, and version 2 is unreleased."""
    for _ in range(2):
        admin.request("POST", f"/v1/models/{unique_name}/versions", files={"file": model_file})
    admin.request("PUT", f"/v1/models/{unique_name}/policy", json={"require_reason": True})
    return unique_name


def make_inputs(spectra, **options):
    tensor = triton.InferInput("spectra", list(spectra.shape), np_to_triton_dtype(spectra.dtype))
    tensor.set_data_from_numpy(spectra, **options)
    return [tensor]


def make_body(**changes):
    tensor = {"name": "spectra", "datatype": "FP64", "shape": [1, BAND_COUNT]}
    return {"inputs": [tensor | {"data": SPECTRA[0].tolist()} | changes]}


def get_expected_outputs(admin, spectra, model=MODEL, **query):
    """Return the results of `/predict` as the protocol's arrays."""
    rows = np.where(np.isnan(spectra), None, spectra).tolist()
    body = {
        "wavelengths": simulated.WAVELENGTHS.tolist(),
        "signal": "absorbance",
        "samples": [{"id": "a", "spectrum": row} for row in rows],
    }
    results = admin.post(f"/v1/models/{model}/predict", body, **query)["results"]
    metadata = admin.get(f"/v1/models/{model}/versions/1/metadata")
    codes = [reason["code"] for reason in metadata["reasons"]]

    def to_numbers(prediction):
        status = ["ok", "caution", "rejected", "invalid"].index(prediction["status"])
        reason = codes.index(prediction["reasons"][0]["code"]) if prediction["reasons"] else 0
        return [prediction["value"], prediction["lower"], prediction["upper"], status, reason]

    table = [
        [to_numbers(result["predictions"][target]) for target in metadata["targets"]]
        for result in results
    ]
    return dict(zip(OUTPUT_NAMES, np.moveaxis(np.array(table, float), 2, 0), strict=True))


def assert_outputs_equal(result, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(result.as_numpy(name), values, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    "spectra", [SPECTRA, LARGE_SPECTRA, SPECTRA.astype("f4")], ids=["small", "large", "float32"]
)
def test_tritonclient_defaults_give_the_values_of_predict(admin, client, headers, spectra):
    expected = get_expected_outputs(admin, spectra)
    assert expected["status"][:3, 0].tolist() == [0, 2, 3]
    assert_outputs_equal(client.infer(MODEL, make_inputs(spectra), headers=headers), expected)


def test_outputs_equal_those_of_the_onnx_file(admin, client, headers):
    content = admin.request("GET", f"/v1/models/{MODEL}/versions/1/export?format=onnx").content
    session = onnxruntime.InferenceSession(content)
    result = client.infer(MODEL, make_inputs(SPECTRA), headers=headers)
    for output, expected in zip(
        session.get_outputs(), session.run(None, {"spectra": SPECTRA}), strict=True
    ):
        np.testing.assert_allclose(result.as_numpy(output.name), expected, rtol=1e-6, strict=True)


def test_json_tensors_give_the_values_of_predict(admin, client, headers):
    outputs = [triton.InferRequestedOutput(name, binary_data=False) for name in OUTPUT_NAMES]
    inputs = make_inputs(SPECTRA, binary_data=False)
    result = client.infer(MODEL, inputs, outputs=outputs, headers=headers)
    assert all("data" in output for output in result.get_response()["outputs"])
    assert_outputs_equal(result, get_expected_outputs(admin, SPECTRA))


def test_only_the_requested_outputs_are_returned(admin, client, headers):
    outputs = [triton.InferRequestedOutput("status", False), triton.InferRequestedOutput("upper")]
    result = client.infer(MODEL, make_inputs(SPECTRA), outputs=outputs, headers=headers)
    expected = get_expected_outputs(admin, SPECTRA)
    assert [output["name"] for output in result.get_response()["outputs"]] == ["status", "upper"]
    assert_outputs_equal(result, {name: expected[name] for name in ("status", "upper")})


@pytest.mark.parametrize("spectra", [SPECTRA, LARGE_SPECTRA], ids=["small", "large"])
def test_parameters_act_as_in_predict(admin, client, headers, spectra):
    parameters = {"coverage": 0.5, "extrapolate": True}
    result = client.infer(MODEL, make_inputs(spectra), headers=headers, parameters=parameters)
    assert_outputs_equal(result, get_expected_outputs(admin, spectra, **parameters))


def test_nested_data_with_nulls_gives_a_json_response(admin):
    rows = np.where(np.isnan(SPECTRA), None, SPECTRA).tolist()
    body = make_body(shape=list(SPECTRA.shape), data=rows) | {"id": "scan-7"}
    response = admin.post(f"/v2/models/{MODEL}/versions/champion/infer", body)
    values = response.pop("outputs")[0]["data"]
    assert response == {"model_name": MODEL, "model_version": "1", "id": "scan-7"}
    assert values[2:6] == [None] * 4
    expected = get_expected_outputs(admin, SPECTRA)["value"].ravel()
    np.testing.assert_allclose(np.array(values, float), expected, rtol=1e-12)


def test_model_metadata_describes_the_tensors(client, headers):
    datatypes = ["FP64"] * 3 + ["INT64"] * 2
    assert client.get_model_metadata(MODEL, headers=headers) == {
        "name": MODEL,
        "versions": ["1"],
        "platform": "soilcal",
        "inputs": [{"name": "spectra", "datatype": "FP64", "shape": [-1, BAND_COUNT]}],
        "outputs": [
            {"name": name, "datatype": datatype, "shape": [-1, 2]}
            for name, datatype in zip(OUTPUT_NAMES, datatypes, strict=True)
        ],
    }


def test_server_metadata_lists_the_binary_extension(client, headers):
    assert client.get_server_metadata(headers)["extensions"] == ["binary_tensor_data"]


def test_health_needs_no_key(admin, client):
    assert client.is_server_live() and client.is_server_ready()
    assert admin.get("/v2/health/ready") == {"live": True, "ready": True}


def test_only_usable_versions_are_ready(client, headers, two_versions):
    references = [(two_versions, ""), (two_versions, "1"), (two_versions, "2"), ("nothing", "")]
    readiness = [client.is_model_ready(*reference, headers) for reference in references]
    assert readiness == [True, True, False, False]


@pytest.mark.parametrize("spectra", [SPECTRA, LARGE_SPECTRA], ids=["small", "large"])
def test_predict_key_cannot_use_an_unreleased_version(client, headers, two_versions, spectra):
    with pytest.raises(InferenceServerException, match=r"\[403\] Version 2 .* is not released"):
        client.infer(two_versions, make_inputs(spectra), "2", headers=headers)


def test_unreleased_version_gives_no_ok_status(admin, client, key_for, two_versions):
    result = client.infer(two_versions, make_inputs(SPECTRA), "2", headers=key_for("calibrate"))
    assert result.as_numpy("status").min() == 1
    assert_outputs_equal(result, get_expected_outputs(admin, SPECTRA, two_versions, version=2))


@pytest.mark.parametrize("spectra", [SPECTRA, LARGE_SPECTRA], ids=["small", "large"])
def test_instrument_selects_its_version(admin, client, headers, two_versions, spectra):
    promotion = {"version": 2, "reason": "Adapted."}
    admin.request("PUT", f"/v1/models/{two_versions}/instruments/probe", json=promotion)
    options = {"headers": headers, "parameters": {"instrument": "probe"}}
    result = client.infer(two_versions, make_inputs(spectra), **options)
    assert result.get_response()["model_version"] == "2"


def test_missing_key_is_reported_to_tritonclient(client):
    with pytest.raises(InferenceServerException, match=r"\[401\] Send your key"):
        client.infer(MODEL, make_inputs(SPECTRA))


def assert_error(response, status, text):
    assert (response.status_code, list(response.json())) == (status, ["error"])
    assert response.headers["Content-Type"] == "application/json"
    assert text in response.json()["error"]


@pytest.mark.parametrize(
    ("body", "status", "text"),
    [
        (make_body(name="x"), 422, "'spectra'"),
        (make_body(datatype="BYTES"), 422, "'FP64'"),
        (make_body(shape=[BAND_COUNT]), 422, "shape"),
        (make_body(shape=[0, BAND_COUNT], data=[]), 422, "greater than 0"),
        (make_body(shape=[2, BAND_COUNT]), 422, "needs 120 values, but data has 60"),
        (make_body(shape=[1, 10**30]), 422, "but data has 60"),
        (make_body(shape=[1, 2], data=[0.4, 0.4]), 422, "2 bands, but the model reads 60"),
        (make_body(shape=[2, 2], data=[[1, 2, 3], [4]]), 422, "2 values in each row"),
        (make_body(data=["0.4"] * BAND_COUNT), 422, "valid number"),
        (make_body(data=None), 422, "either data or binary_data_size"),
        (make_body(shape=[1001, BAND_COUNT]), 413, "up to 1,000 spectra"),
        (make_body() | {"outputs": [{"name": "x"}]}, 422, "'value'"),
        (make_body() | {"parameters": {"coverage": 2}}, 422, "coverage"),
        ({"inputs": []}, 422, "inputs"),
    ],
)
def test_invalid_request_gets_a_protocol_error(admin, body, status, text):
    assert_error(admin.http.post(f"/v2/models/{MODEL}/infer", json=body), status, text)


@pytest.mark.parametrize(
    ("declared_size", "sent_size", "json_length", "text"),
    [
        (480, 472, None, "needs 480 bytes after the JSON, but 472 follow"),
        (480, 2**19, None, "but 524288 follow"),
        (240, 480, None, "binary_data_size is 240"),
        (480, 480, "-1", LENGTH_HEADER),
        (480, 480, "99999", LENGTH_HEADER),
        (480, 480, "10", "Invalid JSON"),
        (480, 2**19, "10", "Invalid JSON"),
    ],
)
def test_inconsistent_framing_is_refused(admin, declared_size, sent_size, json_length, text):
    header = json.dumps(make_body(data=None, parameters={"binary_data_size": declared_size}))
    response = admin.http.post(
        f"/v2/models/{MODEL}/infer",
        content=header.encode() + bytes(sent_size),
        headers={LENGTH_HEADER: json_length or str(len(header))},
    )
    assert_error(response, 422, text)


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("/v2/models/nothing", 404, "no model 'nothing'"),
        (f"/v2/models/{MODEL}/versions/9", 404, "no version or alias '9'"),
        (f"/v2/models/{MODEL}/config", 404, "Not Found"),
        (f"/v2/models/{MODEL}/infer", 405, "Method Not Allowed"),
        ("/v2?a=1", 422, "Unknown query parameter"),
    ],
)
def test_routing_errors_use_the_protocol_format(admin, path, status, text):
    assert_error(admin.http.get(path), status, text)


def test_body_limit_counts_binary_data(tmp_path):
    with run_embedded_service(Settings(home=tmp_path, max_json_bytes=1000), 0, lazy=True) as client:
        response = client.http.post("/v2/models/m/infer", content=bytes(1001))
    assert_error(response, 413, "SOILCAL_MAX_JSON_BYTES")


def test_open_requests_count_against_the_quota(tmp_path):
    with (
        run_embedded_service(Settings(home=tmp_path, client_requests=1), 0, lazy=True) as client,
        ExitStack() as connections,
    ):
        address = client.http.base_url.host, client.http.base_url.port
        incomplete_request = (
            "POST /v2/models/m/infer HTTP/1.1\r\nHost: test\r\nContent-Length: 9\r\n"
            f"Authorization: {client.http.headers['Authorization']}\r\n\r\n"
        ).encode()

        def get_refusal():
            connections.enter_context(socket.create_connection(address)).sendall(incomplete_request)
            response = client.http.post("/v2/models/m/infer", json=make_body())
            return response.status_code == 429 and response

        response = wait_until(get_refusal, 30)
    assert_error(response, 429, "limit of 1 open requests")
    assert "Retry-After" in response.headers
