import pytest
from sqlalchemy import create_engine
from sqlalchemy.exc import OperationalError

from models_store.errors import is_disk_full


def test_is_disk_full_matches_only_sqlite_full():
    with create_engine("sqlite://").connect() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count=1")
        for statement, expected in (("CREATE TABLE t (a)", True), ("SELECT a FROM t", False)):
            with pytest.raises(OperationalError) as error_info:
                connection.exec_driver_sql(statement)
            assert is_disk_full(error_info.value) == expected
