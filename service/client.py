"""A small client of the HTTP API."""

import json
import ssl
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx

from soilcal.core.errors import InputError

# Smaller files are read into memory: thousands of open files would exceed the descriptor limit.
MAX_BUFFERED_FILE_BYTES = 2**22
MAX_RECONNECT_ATTEMPTS = 60
RECONNECT_SECONDS = 1


class ServiceError(InputError):
    """An error response from the service, with its HTTP status, or a failed or cancelled job."""

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail)
        self.status = status


def build_path(*segments: object) -> str:
    """Join URL-quoted `segments` into a path under /v1."""
    return "/v1/" + "/".join(quote(str(segment), safe="", errors="replace") for segment in segments)


class Client:
    def __init__(self, url: str, key: str, *, trust_env: bool = True) -> None:
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"},
            timeout=httpx.Timeout(None, connect=10),
            trust_env=trust_env,
            # Loading the system's certificates is slow, and plain HTTP does not need them.
            verify=url.startswith("https://") or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        self.http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        return _check_response(self.http.request(method, path, **options))

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, params=query).json()

    def post(self, path: str, body: Any = None, **query: Any) -> Any:
        return self.request("POST", path, json=body, params=query).json()

    def list_all(self, path: str, **query: Any) -> list[Any]:
        """Return the items of every page of a list route."""
        items: list[Any] = []
        while page := self.get(path, offset=len(items), limit=1000, **query)["items"]:
            items += page
        return items

    def upload(
        self,
        path: str,
        files: Sequence[tuple[str, Path]],
        query: dict[str, Any] | None = None,
        **fields: Any,
    ) -> Any:
        """Post a multipart form. `files` holds (field, path) pairs; None fields are omitted."""
        data = {
            name: value if isinstance(value, str) else json.dumps(value)
            for name, value in fields.items()
            if value is not None
        }
        with ExitStack() as open_files:

            def open_content(file: Path) -> Any:
                is_small = file.stat().st_size < MAX_BUFFERED_FILE_BYTES
                return file.read_bytes() if is_small else open_files.enter_context(file.open("rb"))

            parts = [(field, (file.name, open_content(file))) for field, file in files]
            return self.request("POST", path, params=query, data=data, files=parts).json()

    def stream_job(self, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield the job after each change until it ends, reconnecting if the server restarts."""
        failure_count = 0
        while failure_count < MAX_RECONNECT_ATTEMPTS:
            with (
                suppress(httpx.TransportError),
                self.http.stream("GET", build_path("jobs", job["id"], "events")) as response,
            ):
                for line in (
                    () if response.is_server_error else _check_response(response).iter_lines()
                ):
                    if line.startswith("data:"):
                        failure_count, state = 0, json.loads(line.removeprefix("data:"))
                        yield state
                        if state["finished_at"]:
                            return
            failure_count += 1
            time.sleep(RECONNECT_SECONDS)
        detail = f"The server stopped responding. Job {job['id']} remains stored on it."
        raise ServiceError("unreachable", detail, httpx.codes.SERVICE_UNAVAILABLE)

    def wait_for_result(self, job: dict[str, Any]) -> Any:
        """Wait for `job` to end and return its result, or raise `ServiceError`."""
        *_, final_state = self.stream_job(job)
        if final_state["status"] == "succeeded":
            return final_state["result"]
        error = final_state["error"] or {"code": "cancelled", "detail": "The job was cancelled."}
        raise ServiceError(error["code"], error["detail"])


def _check_response(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    response.read()
    if response.headers.get("content-type") == "application/problem+json":
        raise ServiceError(response.json()["code"], response.json()["detail"], response.status_code)
    detail = f"{response.url} returned {response.status_code} without a soilcal error body."
    raise ServiceError("bad_answer", detail, httpx.codes.BAD_GATEWAY)
