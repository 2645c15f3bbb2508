"""Delivery of due webhook events, signed as the Standard Webhooks specification requires."""

import asyncio
import logging
import ssl
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cache

import httpx
import standardwebhooks
from sqlalchemy.exc import SQLAlchemyError

from models_store.jobs import webhooks
from models_store.jobs.webhooks import DeliveryAttempt
from models_store.store import Store
from models_store.tables.base import get_utc_now
from models_store.tables.webhooks import Delivery, Webhook
from soilcal.core.errors import InputError
from worker.runtime.periodic_thread import PeriodicThread
from worker.webhooks.addresses import Address, Networks, parse_url, resolve_allowed_addresses

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
CONNECT_TIMEOUT = httpx.Timeout(None, connect=5)
# For a whole attempt. It is below CLAIM_SECONDS, so no other process repeats a running attempt.
TIMEOUT_SECONDS = 15
CLAIM_SECONDS = 30
MAX_RETRY_AFTER_SECONDS = 24 * 3600

_get_ssl_context = cache(ssl.create_default_context)


def send_delivery(
    webhook: Webhook, delivery: Delivery, allowed_networks: Networks
) -> DeliveryAttempt:
    started_at, deadline = get_utc_now(), time.monotonic() + TIMEOUT_SECONDS
    signature = standardwebhooks.Webhook(webhook.secret).sign(
        delivery.id, started_at, delivery.body
    )
    headers = {
        "content-type": "application/json",
        "user-agent": "soilcal",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(started_at.timestamp())),
        "webhook-signature": signature,
    }
    try:
        url = parse_url(webhook.url)
        post = _post_to_first_reachable(
            url, resolve_allowed_addresses(url, allowed_networks), headers, delivery.body
        )
        return _build_attempt(
            started_at, asyncio.run(asyncio.wait_for(post, deadline - time.monotonic()))
        )
    except TimeoutError:
        return DeliveryAttempt(
            at=started_at, error=f"No response within {TIMEOUT_SECONDS:g} seconds."
        )
    except (InputError, httpx.HTTPError, httpx.InvalidURL) as error:
        return DeliveryAttempt(at=started_at, error=str(error)[:300] or type(error).__name__)


def _build_attempt(started_at: datetime, response: httpx.Response) -> DeliveryAttempt:
    """Build the attempt's record. A Retry-After that is neither seconds nor a date is ignored."""
    header, retry_after = response.headers.get("retry-after", ""), None
    with suppress(ValueError, OverflowError):
        if header.isdecimal():
            retry_after = float(header)
        else:
            date = parsedate_to_datetime(header)
            retry_after = (date.replace(tzinfo=date.tzinfo or UTC) - get_utc_now()).total_seconds()
        retry_after = min(max(retry_after, 0), MAX_RETRY_AFTER_SECONDS)
    return DeliveryAttempt(at=started_at, status_code=response.status_code, retry_after=retry_after)


async def _post_to_first_reachable(
    url: httpx.URL, addresses: list[Address], headers: dict[str, str], body: str
) -> httpx.Response:
    """Post to the first of `addresses` that accepts a connection."""
    for address in addresses[:-1]:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return await _post_to_address(url, address, headers, body)
    return await _post_to_address(url, addresses[-1], headers, body)


async def _post_to_address(
    url: httpx.URL, address: Address, headers: dict[str, str], body: str
) -> httpx.Response:
    """Post to the validated `address`, without resolving the host name again.

    A bare transport uses no proxy and follows no redirect. The response body is never read.
    """
    request = httpx.Request(
        "POST",
        url.copy_with(host=str(address)),
        headers=headers | {"host": url.netloc.decode()},
        content=body,
        extensions={"sni_hostname": url.raw_host.decode(), "timeout": CONNECT_TIMEOUT.as_dict()},
    )
    async with httpx.AsyncHTTPTransport(verify=_get_ssl_context()) as transport:
        return await transport.handle_async_request(request)


class WebhookSender(PeriodicThread):
    """A poller that starts a thread per webhook with due deliveries, so none delays another."""

    def __init__(self, store: Store) -> None:
        super().__init__(self._start_delivery_threads, POLL_SECONDS)
        self._store = store
        self._threads: dict[str, threading.Thread] = {}

    def _start_delivery_threads(self) -> None:
        self._threads = {
            name: thread for name, thread in self._threads.items() if thread.is_alive()
        }
        with self._store.read() as session:
            due_webhook_ids = webhooks.list_due_webhook_ids(session)
        for webhook_id in set(due_webhook_ids) - self._threads.keys():
            thread = threading.Thread(
                target=self._send_due_deliveries, args=(webhook_id,), daemon=True
            )
            self._threads[webhook_id] = thread
            thread.start()

    def _send_due_deliveries(self, webhook_id: str) -> None:
        try:
            while not self._stop_event.is_set() and send_next_delivery(self._store, webhook_id):
                pass
        except SQLAlchemyError as error:
            log.warning("cannot send a delivery, the database is unavailable: %s", error)


def send_next_delivery(store: Store, webhook_id: str) -> bool:
    """Claim and send the webhook's next due delivery. Return False if there is none."""
    with store.write() as session:
        if not (claimed := webhooks.claim_delivery(session, webhook_id, CLAIM_SECONDS)):
            return False
    webhook, delivery = claimed
    attempt = send_delivery(webhook, delivery, store.settings.webhook_networks)
    with store.write() as session:
        webhooks.record_attempt(session, delivery.id, attempt, store.settings.webhook_retry_seconds)
    return True
