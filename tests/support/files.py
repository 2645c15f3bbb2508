"""Input files for tests, packed as users pack them."""

import io
import zipfile
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from benchmarks.harness.reference_data import get_shared_path
from soilcal.core.errors import InputError
from soilcal.formats.unpack import Upload

CASES_DIRECTORY = Path(__file__).with_name("cases")


def get_sample_file(name):
    return Upload(name.rpartition("/")[2], get_shared_path(f"samples/{name}"))


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def make_workbook(rows, far_cell=None):
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        if far_cell:
            sheet.write(far_cell, "x")
    return buffer.getvalue()


def make_parquet(columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer)
    return buffer.getvalue()


def get_case_file(name):
    return Upload(name, CASES_DIRECTORY / name)


@contextmanager
def assert_input_error(code, detail_part=""):
    with pytest.raises(InputError) as caught:
        yield
    assert caught.value.code == code
    assert detail_part in caught.value.detail
