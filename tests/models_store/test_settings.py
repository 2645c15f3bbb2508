"""Settings for hosted databases, Redis over TLS and Docker Compose."""

import re
from contextlib import nullcontext

import pytest
from kombu.exceptions import OperationalError
from redis import RedisError

from benchmarks.harness.servers import ROOT, Redis, create_certificate, find_free_port
from models_store.maintenance.migration import migrate_database
from models_store.settings import Settings
from models_store.store import Store
from service.cli.installation import read_settings
from soilcal.core.errors import InputError
from worker.runtime.celery_app import TASK_NAME, TaskDispatcher

SETTING_NAMES = {f"SOILCAL_{name.upper()}" for name in Settings.model_fields}


def test_postgres_url_scheme_is_accepted(postgres, tmp_path):
    url = postgres.create_database().replace("postgresql://", "postgres://")
    migrate_database(store := Store(Settings(home=tmp_path, database_url=url)))
    assert store.engine.dialect.name == "postgresql"
    store.engine.dispose()


@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("DATABASE", "mysql://user:secret@host/soilcal"),
        ("DATABASE", "host=db password=secret"),
        ("DATABASE", "postgres://user:secret@host:port/soilcal"),
        ("BROKER", "amqp://user:secret@host"),
        ("BROKER", "redis://user:secret/@host:6379"),
    ],
)
def test_invalid_url_error_omits_the_password(monkeypatch, name, url):
    monkeypatch.setenv("SOILCAL_DATABASE_URL", "postgresql://host/soilcal")
    monkeypatch.setenv(f"SOILCAL_{name}_URL", url)
    with pytest.raises(InputError, match=f"SOILCAL_{name}_URL") as error_info:
        read_settings()
    assert "secret" not in error_info.value.detail


@pytest.mark.parametrize(
    ("certificate_host", "query", "accepted"),
    [
        ("127.0.0.1", "?ssl_ca_certs={}", True),
        ("127.0.0.1", "?ssl_ca_certs={}&ssl_cert_reqs=CERT_REQUIRED", True),
        ("127.0.0.1", "", False),
        ("another.test", "?ssl_ca_certs={}", False),
    ],
)
def test_redis_tls_requires_a_trusted_certificate_for_the_host(
    tmp_path, certificate_host, query, accepted
):
    (certificate_path, key_path), port, redis = (
        create_certificate(tmp_path, certificate_host),
        find_free_port(),
        Redis(tmp_path),
    )
    redis.command += ["--tls-port", str(port), "--tls-auth-clients", "no"]
    redis.command += ["--tls-cert-file", str(certificate_path), "--tls-key-file", str(key_path)]
    url = f"rediss://127.0.0.1:{port}/0{query.format(certificate_path)}"
    settings = Settings(home=tmp_path, database_url=f"sqlite:///{tmp_path}/db", broker_url=url)
    dispatcher = TaskDispatcher(Store(settings))
    redis.start()
    try:
        for call in (dispatcher._redis.ping, lambda: dispatcher._app.send_task(TASK_NAME)):
            raises_error = pytest.raises((RedisError, OperationalError), match="CERTIFICATE_VERIFY")
            with nullcontext() if accepted else raises_error:
                call()
    finally:
        redis.stop()


def test_compose_passes_every_setting():
    compose = (ROOT / "docker-compose.yml").read_text()
    compose_names = set(re.findall(r"(SOILCAL_\w+): \$\{\1:", compose))
    assert SETTING_NAMES - compose_names == {"SOILCAL_HOME", "SOILCAL_BLOB_DIR"}


def test_manual_lists_every_setting():
    manual = (ROOT / "docs/reference/operation.md").read_text()
    assert set(re.findall(r"SOILCAL_\w+", manual)) >= SETTING_NAMES
