"""Fixtures that pass file contents to the readers."""

from itertools import count

import pytest

from soilcal.datasets.options import DatasetOptions
from soilcal.datasets.reading import read_dataset
from soilcal.formats.limits import Limits
from soilcal.formats.reading import read_scans
from soilcal.formats.scans import ReadOptions
from soilcal.formats.unpack import Upload


@pytest.fixture
def make_upload(tmp_path):
    file_numbers = count()

    def write_upload(content, name="table.csv"):
        if isinstance(content, Upload):
            return content
        path = tmp_path / str(next(file_numbers))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Upload(name, path)

    return write_upload


@pytest.fixture
def read_files(make_upload):
    def read_contents(*files, signal="reflectance", limits=None, **options):
        options = ReadOptions(signal=signal, **options)
        return read_scans([make_upload(file) for file in files], options, limits or Limits())

    return read_contents


@pytest.fixture
def make_dataset(make_upload):
    """A function from file contents to a dataset and its warning messages by code."""

    def read_contents(*files, references=None, signal="reflectance", **options):
        table = None if references is None else make_upload(references, "lab.csv")
        options = DatasetOptions(signal=signal, **options)
        dataset, warnings = read_dataset([make_upload(file) for file in files], table, options)
        return dataset, {warning.code: warning.message for warning in warnings}

    return read_contents
