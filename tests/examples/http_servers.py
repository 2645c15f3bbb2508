"""Loopback servers for the example app: a static file server, and a proxy that cuts connections."""

import socket
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from benchmarks.harness.servers import wait_until


class Exchange(NamedTuple):
    method: str
    path: str
    status: int | None


class LoopbackServer(ThreadingHTTPServer):
    """A server on a free port. It closes connections unanswered unless `is_reachable`."""

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url, self.is_reachable = f"http://127.0.0.1:{self.server_port}", True

    def verify_request(self, request, client_address):
        return self.is_reachable


class StaticServer(LoopbackServer):
    def __init__(self, directory):
        super().__init__(partial(SimpleHTTPRequestHandler, directory=directory))


class FaultyProxy(LoopbackServer):
    """A proxy to `api_port`, which applies `fault` to requests whose path contains `fault_path`.

    Faults: "cut_request" forwards half of the request body, "drop_response" forwards all of it but
    returns nothing, and "cut_response" returns half of the response body.
    """

    def __init__(self, api_port):
        super().__init__(ProxyHandler)
        self.api_port, self.exchanges = api_port, []
        self.set_fault(None)

    def set_fault(self, fault, path=""):
        self.fault, self.fault_path = fault, path

    def list_exchanges(self, path):
        return [item for item in self.exchanges if path in item.path and item.method != "OPTIONS"]


class ProxyHandler(BaseHTTPRequestHandler):
    def forward_request(self):
        proxy = self.server
        has_fault = self.command != "OPTIONS" and proxy.fault_path in self.path
        fault = proxy.fault if has_fault else None
        body_length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(body_length // 2 if fault == "cut_request" else body_length)
        self.headers.replace_header("Connection", "close")
        lines = [self.requestline, *(f"{name}: {value}" for name, value in self.headers.items())]
        with socket.create_connection(("127.0.0.1", proxy.api_port)) as upstream:
            upstream.sendall("\r\n".join([*lines, "", ""]).encode() + body)
            response = b"" if fault == "cut_request" else upstream.makefile("rb").read()
        status = int(response.split()[1]) if response else None
        proxy.exchanges.append(Exchange(self.command, self.path, status))
        if fault == "cut_response":
            self.wfile.write(response[: (len(response) + response.index(b"\r\n\r\n")) // 2])
            # A browser discards unread data on an error, so the test chooses the time of the cut.
            wait_until(lambda: proxy.fault is None)
        elif fault is None:
            self.wfile.write(response)

    do_GET = do_POST = do_OPTIONS = forward_request


@contextmanager
def run_server(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
