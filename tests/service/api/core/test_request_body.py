"""Compressed request bodies."""

import asyncio
import gzip
import json
import random

import pytest
from fastapi import Request

from benchmarks.harness.simulated import make_json_samples, make_soil_table
from service.api.core.errors import HttpError
from service.api.core.request_body import DECOMPRESSED_BLOCK_BYTES, SizeLimitedRequest
from tests.support.batch_requests import wait_for_batch

BODY = make_json_samples(make_soil_table(3))
GZIPPED_BODY = gzip.compress(json.dumps(BODY).encode())


def post_encoded(admin, path, content, encoding="gzip"):
    headers = {"Content-Type": "application/json", "Content-Encoding": encoding}
    return admin.http.post(path, content=content, headers=headers)


def make_gzip_request(chunks, limit):
    messages = [{"type": "http.request", "body": chunk, "more_body": True} for chunk in chunks]
    remaining_messages = iter([*messages, {"type": "http.request"}])

    async def receive():
        return next(remaining_messages)

    scope = {"type": "http", "headers": [(b"content-encoding", b"gzip")]}
    return SizeLimitedRequest(Request(scope, receive), limit, "LIMIT")


def test_gzipped_prediction_equals_the_plain_one(admin, model):
    path = f"/v1/models/{model}/predict"
    assert post_encoded(admin, path, GZIPPED_BODY).json() == admin.post(path, BODY)


def test_gzipped_batch_is_stored(admin, model):
    content = gzip.compress(json.dumps(BODY | {"model": model}).encode())
    assert (
        admin.get(wait_for_batch(admin, post_encoded(admin, "/v1/batches", content)))["scans"] == 3
    )


def test_gzipped_document_is_accepted(admin, unique_name):
    content = gzip.compress(json.dumps({"client": unique_name, "role": "predict"}).encode())
    assert post_encoded(admin, "/v1/keys", content, "GZIP").json()["client"] == unique_name


def test_document_limit_applies_to_decompressed_bytes(admin):
    problem = post_encoded(admin, "/v1/keys", gzip.compress(b" " * 5 * 2**20)).json()
    assert problem["status"] == 413 and "decompressed" in problem["detail"]


@pytest.mark.parametrize("encoding", ["br", "deflate", "gzip, gzip"])
def test_other_encoding_is_refused(admin, encoding):
    response = post_encoded(admin, "/v1/keys", b"{}", encoding)
    assert (response.status_code, response.headers["Accept-Encoding"]) == (415, "gzip")
    assert encoding in response.json()["detail"]


@pytest.mark.parametrize(
    "content",
    [b"{}", GZIPPED_BODY[:-4], GZIPPED_BODY[:-8] + bytes(8), GZIPPED_BODY + b"x"],
    ids=["plain", "truncated", "wrong checksum", "trailing data"],
)
def test_invalid_gzip_is_refused(admin, model, content):
    response = post_encoded(admin, f"/v1/models/{model}/predict", content)
    assert (response.status_code, response.json()["code"]) == (400, "bad_gzip")


@pytest.mark.parametrize("chunk_size", [1, 1000, 10**6])
@pytest.mark.parametrize("size", [0, 3 * DECOMPRESSED_BLOCK_BYTES, DECOMPRESSED_BLOCK_BYTES + 1])
def test_body_of_exactly_the_limit_is_decompressed(size, chunk_size):
    content = random.Random(0).randbytes(100) + bytes(size - 100) if size else b""
    compressed = gzip.compress(content)
    starts = range(0, len(compressed), chunk_size)
    request = make_gzip_request([compressed[i : i + chunk_size] for i in starts], max(size, 100))
    assert asyncio.run(request.body()) == content


def test_decompression_stops_at_the_limit():
    # The checksum is wrong, so decompressing to the end would give `bad_gzip`.
    request = make_gzip_request([gzip.compress(bytes(2**22))[:-8] + bytes(8)], 2**20)
    with pytest.raises(HttpError, match="over the limit"):
        asyncio.run(request.body())


def test_gzipped_body_counts_as_an_upload():
    assert not make_gzip_request([], 2**20).is_declared_within(2**18)
