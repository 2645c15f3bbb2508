from itertools import count

import pytest

from soilcal.datasets.options import DatasetOptions
from soilcal.datasets.reading import read_dataset
from soilcal.formats import Limits, ReadOptions, Upload, read_scans


@pytest.fixture
def upload(tmp_path):
    numbers = count()

    def make(content, name="table.csv"):
        if isinstance(content, Upload):
            return content
        path = tmp_path / str(next(numbers))
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Upload(name, path)

    return make


@pytest.fixture
def read(upload):
    def scans(*files, signal="reflectance", limits=None, **options):
        options = ReadOptions(signal=signal, **options)
        return read_scans([upload(file) for file in files], options, limits or Limits())

    return scans


@pytest.fixture
def build(upload):
    def library(*files, references=None, signal="reflectance", **options):
        table = None if references is None else upload(references, "lab.csv")
        options = DatasetOptions(signal=signal, **options)
        made, notes = read_dataset([upload(file) for file in files], table, options)
        return made, {note.code: note.message for note in notes}

    return library
