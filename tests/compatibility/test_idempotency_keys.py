"""An Idempotency-Key identifies the same request before and after an upgrade."""

import hashlib

import pytest
from alembic import command
from pydantic import BaseModel
from sqlalchemy import update

from benchmarks.harness.simulated import make_json_samples, make_soil_table
from models_store.maintenance.migration import make_alembic_config, migrate_database
from models_store.settings import Settings
from models_store.store import Store
from models_store.tables.access import IdempotencyRecord
from service.api.core.fingerprints import compute_fingerprint
from soilcal.recipes.recipe import Recipe
from tests.support.batch_requests import submit_batch


def test_a_new_optional_field_keeps_the_fingerprint():
    class Request(BaseModel):
        model: str
        coverage: float = 0.9
        added_later: int | None = None

    expected = hashlib.sha256(b'{"model":"soc"}').hexdigest()
    assert compute_fingerprint(Request(model="soc", coverage=0.9)) == expected


def test_methods_with_default_parameters_have_different_fingerprints():
    snv, msc = (Recipe(preprocess=[{"method": name}]) for name in ("snv", "msc"))
    assert compute_fingerprint(snv) != compute_fingerprint(msc)


def test_the_migration_clears_fingerprints_of_earlier_releases(tmp_path):
    store, key = Store(Settings(home=tmp_path)), {"client": "lims", "route": "/", "key": "k"}
    with store.engine.begin() as connection:
        command.upgrade(make_alembic_config(connection), "0008")
    with store.write() as session:
        session.add(IdempotencyRecord(**key, fingerprint="of 0.2.0", resource="job"))

    migrate_database(store)

    with store.read() as session:
        receipt = session.get_one(IdempotencyRecord, key)
    assert (receipt.fingerprint, receipt.resource) == ("", "job")


@pytest.fixture
def migrated_batch(request, admin, model, settings):
    """The headers and job id of a batch whose receipt is as the migration leaves it."""
    headers = {"Idempotency-Key": request.node.name}
    job_id = submit_batch(
        admin, model, make_json_samples(make_soil_table(3)), headers=headers
    ).json()["id"]
    with Store(settings).write() as session:
        session.execute(
            update(IdempotencyRecord)
            .where(IdempotencyRecord.resource == job_id)
            .values(fingerprint="")
        )
    return headers, job_id


def test_a_batch_resent_after_the_upgrade_is_stored_once(admin, model, migrated_batch):
    headers, job_id = migrated_batch
    assert (
        submit_batch(admin, model, make_json_samples(make_soil_table(3)), headers=headers).json()[
            "id"
        ]
        == job_id
    )


@pytest.mark.parametrize(
    "table", [make_soil_table(4), make_soil_table(3, seed=1)], ids=["ids", "spectra"]
)
def test_another_batch_under_a_migrated_key_is_refused(admin, model, migrated_batch, table):
    response = submit_batch(admin, model, make_json_samples(table), headers=migrated_batch[0])
    assert response.json()["code"] == "idempotency_key_reused"
