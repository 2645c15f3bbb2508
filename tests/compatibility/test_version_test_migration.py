"""Migration 0011, on tests that release 0.2.0 stored."""

from importlib import import_module

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

TESTS = sa.Table("tests", sa.MetaData(), sa.Column("id", sa.String), sa.Column("outcome", sa.JSON))


@pytest.mark.parametrize(
    ("no_value_count", "expected_passed", "expected_message"),
    [(75, False, "Inconclusive. The version gave no value for 75 of 100"), (20, True, "Passed")],
)
def test_pass_without_most_values_is_restated(
    store, no_value_count, expected_passed, expected_message
):
    target = {"passed": True, "message": "Passed.", "samples": 100 - no_value_count}
    target["left_out"] = {"no_value": {"count": no_value_count, "ids": []}}
    with store.engine.begin() as connection:
        TESTS.drop(connection)
        TESTS.create(connection)
        outcome = {"passed": True, "targets": {"SOC": target}}
        connection.execute(TESTS.insert().values(id="test", outcome=outcome))

        with Operations.context(MigrationContext.configure(connection)):
            import_module("migrations.versions.0011_void_tests").upgrade()

        outcome = connection.scalar(sa.select(TESTS.c.outcome))
    assert outcome["passed"] == outcome["targets"]["SOC"]["passed"] == expected_passed
    assert outcome["targets"]["SOC"]["message"].startswith(expected_message)
