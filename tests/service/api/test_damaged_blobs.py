import re
from contextlib import contextmanager

import pytest

from models_store.blobs.blob_store import BlobStore
from tests.support.resource_fixtures import iter_get_urls


def flip_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@contextmanager
def corrupt_blobs(blobs, damage):
    original_contents = {
        path: path.read_bytes() for path in blobs.root.glob("??/*") if path.stat().st_size
    }

    def rewrite_blobs(transform):
        for path, content in original_contents.items():
            # Unlink first, so that memory maps in this process keep the original content.
            path.unlink()
            path.write_bytes(transform(content))

    rewrite_blobs(damage)
    try:
        yield
    finally:
        rewrite_blobs(bytes)


@pytest.mark.parametrize("damage", [flip_bit, lambda content: content[:-100]])
def test_damaged_blobs_never_produce_wrong_responses(admin, ids, settings, damage):
    # Job lists and usage change between requests.
    urls = [url for url in iter_get_urls(admin, ids) if re.match(r"/v1/(?!jobs\?|usage)", url)]
    # A run lists the sites that were proposed for it.
    urls.sort(key=lambda url: "/sites" not in url)
    expected_contents = {url: admin.http.get(url).content for url in urls}

    with corrupt_blobs(BlobStore(settings.home / "blobs"), damage):
        responses = {url: admin.http.get(url) for url in urls}

    changed_responses = {
        url: response
        for url, response in responses.items()
        if response.content != expected_contents[url]
    }
    outcomes = {
        url: (response.status_code, b'"damaged_blob"' in response.content)
        for url, response in changed_responses.items()
    }
    assert outcomes == dict.fromkeys(changed_responses, (500, True))
    assert {url.partition("?")[0].rpartition("/")[2] for url in changed_responses} >= {
        "export",
        "points",
    }
