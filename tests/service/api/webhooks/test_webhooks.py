"""Webhook registration and delivery. Tests connect only to their own receiver on loopback."""

import base64
import hmac
import json
import socket
import ssl
import threading
from contextlib import suppress
from datetime import timedelta
from email.utils import format_datetime
from ipaddress import ip_address, ip_network

import pytest
from sqlalchemy import select

from benchmarks.harness import simulated
from benchmarks.harness.servers import create_certificate, wait_until
from models_store.access.keys import Identity
from models_store.db.queries import insert_row
from models_store.jobs import lifecycle, webhooks
from models_store.maintenance.migration import migrate_database
from models_store.settings import Settings
from models_store.store import Store
from models_store.tables.base import get_utc_now
from models_store.tables.webhooks import Delivery, Webhook
from service.server import run_embedded_service
from worker.webhooks import sender
from worker.webhooks.addresses import is_address_allowed
from worker.webhooks.sender import send_delivery, send_next_delivery

LOOPBACK = (ip_network("127.0.0.1"),)
SECRET = f"whsec_{base64.b64encode(bytes(32)).decode()}"


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.8 224.0.0.1 "  # noqa: SIM905
    "255.255.255.255 :: ::1 fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 "
    "64:ff9b::10.0.0.1 2002:a00:1:: 2001::1".split(),
)
def test_addresses_that_are_not_public_are_not_allowed(address):
    assert not is_address_allowed(ip_address(address), [ip_network("192.168.7.0/24")])


@pytest.mark.parametrize(
    "address", ["93.184.216.34", "2a00:1::1", "192.168.7.9", "::ffff:192.168.7.9"]
)
def test_public_and_listed_addresses_are_allowed(address):
    assert is_address_allowed(ip_address(address), [ip_network("192.168.7.0/24")])


def test_registration_rejects_disallowed_urls(admin, receiver):
    urls = {
        receiver.url: "address_not_allowed",
        receiver.url.replace("127.0.0.1", "2130706433"): "address_not_allowed",
        receiver.url.replace("//", "//user:secret@"): "bad_url",
        receiver.url.replace("http", "ftp"): "bad_url",
        "hook": "bad_url",
    }
    for url, code in urls.items():
        assert admin.http.post("/v1/webhooks", json={"url": url}).json()["code"] == code


def test_each_attempt_validates_the_address_from_one_dns_lookup(receiver, monkeypatch):
    getaddrinfo, resolved_hosts = socket.getaddrinfo, []

    def resolve_to_loopback(host, *args, **options):
        resolved_hosts.append(host if isinstance(host, str) else host.decode())
        return getaddrinfo("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_to_loopback)
    webhook = Webhook(url=receiver.url.replace("127.0.0.1", "lims.test"), secret=SECRET)
    delivery = Delivery(id="a", body="{}")

    assert send_delivery(webhook, delivery, LOOPBACK).status_code == 204
    assert resolved_hosts.count("lims.test") == 1
    assert "not a public address" in send_delivery(webhook, delivery, ()).error
    [(headers, _)] = receiver.requests
    assert headers["host"] == f"lims.test:{receiver.server_port}"


def test_slow_response_times_out(monkeypatch):
    def send_headers_slowly():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nX-Slow: ")
            for _ in range(400):
                connection.sendall(b"x")
                if finished.wait(0.05):
                    return
            connection.sendall(b"\r\n\r\n")

    monkeypatch.setattr(sender, "TIMEOUT_SECONDS", 0.5)
    finished = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=send_headers_slowly, daemon=True).start()
        webhook = Webhook(url=f"http://127.0.0.1:{listener.getsockname()[1]}", secret=SECRET)
        attempt = send_delivery(webhook, Delivery(id="a", body="{}"), LOOPBACK)
        finished.set()

    assert (attempt.status_code, attempt.error) == (None, "No response within 0.5 seconds.")


def enqueue_job_event(store, url, **filters):
    with store.write() as session:
        webhook = insert_row(session, Webhook(url=url, secret=SECRET, **{"kinds": []} | filters))
        job = lifecycle.create_job(
            session, "batch", {}, {"predict": 1}, Identity("k", "lims", "predict")
        )
        lifecycle.cancel_job(session, job)
    return webhook.id


def list_deliveries(store):
    with store.read() as session:
        return session.scalars(select(Delivery)).all()


@pytest.mark.parametrize(
    ("statuses", "status"),
    [([307, 500, 200], "delivered"), ([503] * 3, "failed"), ([410], "failed")],
)
def test_retries_follow_the_schedule_without_redirects(
    store, receiver, monkeypatch, statuses, status
):
    changes = {"webhook_networks": LOOPBACK, "webhook_retry_seconds": (60, 600)}
    store.settings = store.settings.model_copy(update=changes)
    receiver.statuses += statuses
    webhook = enqueue_job_event(store, receiver.url)

    for seconds in (0, 100, 1000, 10**6):
        later = get_utc_now() + timedelta(seconds=seconds)
        monkeypatch.setattr(webhooks, "get_utc_now", lambda later=later: later)
        send_next_delivery(store, webhook)
        assert not send_next_delivery(store, webhook)

    [delivery] = list_deliveries(store)
    assert [attempt["status_code"] for attempt in delivery.attempts] == statuses
    assert (delivery.status, len(receiver.requests)) == (status, len(statuses))
    enqueue_job_event(store, receiver.url, client="another")
    enqueue_job_event(store, receiver.url, kinds=["run"])
    assert len(list_deliveries(store)) == (1 if statuses == [410] else 3)


@pytest.mark.parametrize(
    ("status", "retry_after", "pause_seconds", "retry_seconds"),
    [
        (429, "120", 120, 120),
        (503, "date", 120, 120),
        (429, "2", 2, 10),
        (429, "9" * 400, 86_400, 86_400),
        (429, "soon", 10, 10),
        (502, None, 10, 10),
        (504, None, 10, 10),
        (500, None, 0, 10),
    ],
    ids=lambda value: str(value)[:8],
)
def test_overloaded_receiver_pauses_deliveries(
    tmp_path, receiver, monkeypatch, status, retry_after, pause_seconds, retry_seconds
):
    settings = Settings(home=tmp_path, webhook_networks=LOOPBACK, webhook_retry_seconds=(10,))
    migrate_database(store := Store(settings))
    monkeypatch.setattr(webhooks, "JITTER", 0)
    webhook, start = enqueue_job_event(store, receiver.url), get_utc_now()
    with store.write() as session:
        session.add(Delivery(webhook=webhook, job="another", body="{}"))
    if retry_after == "date":
        retry_after = format_datetime(start + timedelta(seconds=120), usegmt=True)
    receiver.statuses.append(status)
    receiver.headers = {"Retry-After": retry_after} if retry_after else {}
    monkeypatch.setattr("worker.webhooks.sender.get_utc_now", lambda: start)

    def count_requests_after(seconds):
        monkeypatch.setattr(
            webhooks, "get_utc_now", lambda: start + timedelta(seconds=seconds + 10)
        )
        while send_next_delivery(store, webhook):
            pass
        return len(receiver.requests)

    for seconds in sorted({0, 1, 3, 9, 11, 118, 121, 86_399, 86_401}):
        assert count_requests_after(seconds) == 1 + (seconds >= pause_seconds) + (
            seconds >= retry_seconds
        )


@pytest.mark.parametrize(
    ("certificate_host", "trusted"),
    [("lims.test", True), ("lims.test", False), ("another.test", True)],
)
def test_https_requires_a_trusted_certificate_for_the_host(
    tmp_path, receiver, monkeypatch, certificate_host, trusted
):
    certificate_path, key_path = create_certificate(tmp_path, certificate_host)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate_path, key_path)
    receiver.socket = context.wrap_socket(receiver.socket, server_side=True)
    monkeypatch.setenv(
        "SSL_CERT_FILE", str(certificate_path if trusted else create_certificate(tmp_path, "ca")[0])
    )
    monkeypatch.setattr("worker.webhooks.sender._get_ssl_context", ssl.create_default_context)
    getaddrinfo = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: getaddrinfo("127.0.0.1", *a, **k))
    webhook = Webhook(url=f"https://lims.test:{receiver.server_port}/hook", secret=SECRET)

    attempt = send_delivery(webhook, Delivery(id="a", body="{}"), LOOPBACK)

    if trusted and certificate_host == "lims.test":
        assert (attempt.status_code, receiver.requests[0][1]) == (204, b"{}")
    else:
        assert "CERTIFICATE_VERIFY_FAILED" in attempt.error and not receiver.requests


def test_signed_event_is_delivered_after_a_restart(tmp_path, receiver, monkeypatch):
    monkeypatch.setenv("SOILCAL_WEBHOOK_NETWORKS", "192.168.7.0/24, 127.0.0.1")
    monkeypatch.setenv("SOILCAL_WEBHOOK_RETRY_SECONDS", "3600")
    settings = Settings(home=tmp_path)
    receiver.statuses.append(503)
    with run_embedded_service(settings, workers=0) as admin:
        webhook = admin.post("/v1/webhooks", {"url": receiver.url})
        deliveries_path = f"/v1/webhooks/{webhook['id']}/deliveries"
        dataset = simulated.upload_dataset(admin, simulated.make_soil_table())
        job = admin.post("/v1/calibrations", simulated.make_calibration_request(dataset, "m"))
        admin.post(f"/v1/jobs/{job['id']}/cancel")
        wait_until(lambda: admin.get(deliveries_path)["items"][0]["attempts"], 30)
    monkeypatch.setattr(webhooks, "get_utc_now", lambda: get_utc_now() + timedelta(hours=2))

    with run_embedded_service(settings, workers=0) as admin:
        [delivery] = wait_until(lambda: admin.get(deliveries_path, status="delivered")["items"], 30)
        admin.post(f"{deliveries_path}/{delivery['id']}/retry")
        wait_until(lambda: len(receiver.requests) == 3, 30)
        assert "whsec" not in admin.http.get("/v1/webhooks").text

    key = base64.b64decode(webhook["secret"].removeprefix("whsec_"))
    for headers, body in receiver.requests:
        signed_content = f"{delivery['id']}.{headers['webhook-timestamp']}.".encode() + body
        digest = base64.b64encode(hmac.digest(key, signed_content, "sha256")).decode()
        assert (headers["webhook-id"], headers["webhook-signature"]) == (
            delivery["id"],
            f"v1,{digest}",
        )
        message = json.loads(body)
        assert (message["type"], message["data"]["id"]) == ("job.cancelled", job["id"])
