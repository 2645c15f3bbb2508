"""The fast spectra parser, compared with pydantic's parser."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from service.api.batches.tasks import BatchRequest
from service.api.core.json_arrays import parse_spectra
from service.api.core.samples import JsonSamples

NUMBERS = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**20), 10**20)
INVALID_ELEMENTS = st.sampled_from([None, float("nan"), float("inf"), True, "1", "]", [], [0], {}])
ARRAYS = st.lists(NUMBERS, min_size=1, max_size=4) | st.lists(
    NUMBERS | INVALID_ELEMENTS, max_size=3
)
IDS = st.sampled_from(["a", "]", "é", '"spectrum":[0]', "\\", "spectrum"])


def parse_or_get_errors(parse, body):
    try:
        return parse(body).model_dump(warnings=False)
    except ValidationError as error:
        return error.errors(include_input=False)


def assert_parsers_agree(model, body):
    actual = parse_or_get_errors(lambda body: parse_spectra(model, body), body)
    np.testing.assert_equal(actual, parse_or_get_errors(model.model_validate_json, body))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    ARRAYS,
    st.lists(st.fixed_dictionaries({"id": IDS, "spectrum": ARRAYS}), min_size=1, max_size=3),
    st.booleans(),
    st.sampled_from([None, 1]),
)
def test_generated_body_matches_pydantic(wavelengths, samples, sort_keys, indent):
    body = {"wavelengths": wavelengths, "signal": "absorbance", "samples": samples}
    assert_parsers_agree(JsonSamples, json.dumps(body, sort_keys=sort_keys, indent=indent).encode())


@pytest.mark.parametrize(
    "sample",
    [
        b'"spectrum":[1,2],"spectrum":[3,4]}]}',
        b'"spectr\\u0075m":[0]}]}',
        b'"spectrum":[1,2],"metadata":{"spectrum":[1]}}]}',
        b'"spectrum":[1,2]}]} trailing',
        b'"spectrum":[1,2,]}]}',
        b'"spectrum":[1,2',
    ],
)
def test_irregular_json_matches_pydantic(sample):
    prefix = b'{"model":"m","wavelengths":[4,5],"signal":"absorbance","samples":[{"id":"a",'
    assert_parsers_agree(BatchRequest, prefix + sample)


def test_a_repeated_axis_is_parsed_once():
    body = b'{"signal":"absorbance","samples":[{"id":"a","spectrum":[%d]}],"wavelengths": [400]}'
    first, second = (parse_spectra(JsonSamples, body % value) for value in (1, 2))
    assert first.wavelengths is second.wavelengths
