"""A corrupted file is either read or rejected with an `InputError`."""

import gzip
import random

import pytest

from benchmarks.harness.reference_data import load_soils
from benchmarks.harness.veris_files import make_field_spectra, make_vsec_log
from soilcal.core.errors import InputError
from soilcal.datasets.summary import summarize_dataset
from soilcal.formats.instruments.veris import read_vsec
from soilcal.formats.limits import Limits
from soilcal.formats.run import read_run
from soilcal.formats.scans import ReadOptions
from soilcal.formats.writers.wide_csv import write_dataset_csv
from tests.support.files import (
    get_sample_file,
    make_parquet,
    make_workbook,
    make_zip,
)
from tests.support.instrument_files import INSTRUMENT_FILES

MUTATION_COUNT = 60
WIDE_CSV = (
    b'id,SOC,note,400,450.5,500\na,<0.1,"x, y",0.1,0.2,0.3\nb,2,z,0.4,0.5,0.6\nb,2,z,.3,.3,.3\n'
)
TABLES = {
    "wide": WIDE_CSV,
    "columns": b"Wavelength;a;b\n400;0,1;0,4\n450,5;0,2;0,5\n500;0,3;0,6\n",
    "long": b"id,nm,reflectance\n"
    + b"".join(b"%c,%d,.5\n" % (i, n) for i in b"ab" for n in range(400, 409)),
    "pairs": b"a,,b,,\nWavelength (nm),R,Wavelength (nm),R,\n500,.1,500,.2,\n400,.3,400,.4,\n",
    "parquet": make_parquet({"id": ["a", "b"], "400": [0.1, 0.2], "500": [0.3, 0.4]}),
    "utf-16": WIDE_CSV.decode().encode("utf-16"),
    "gzip": gzip.compress(WIDE_CSV, mtime=0),
    "zip": make_zip({"a.csv": WIDE_CSV, "b.csv": WIDE_CSV}),
    "xlsx": make_workbook([["id", 400, 500], ["a", 0.1, 0.2]]),
}
REAL_FILES = ["asd/ww00045.asd", "asd/3L9257.000", "sed/darwin.sed", "sig/BNL13001_000.sig"]
REAL_FILES += ["opus/test_spectra.0", "spa/example.spa", "spc/example.spc", "jcamp/BRUKER1.JCM"]
INJECTED_BYTES = [
    b"",
    b"\0",
    b"\xff\xff\xff\x7f",
    b'"',
    b",",
    b";",
    b"\t",
    b"\n",
    b" ",
    b"1e999",
    b"-",
    b"\x1f",
]


def assert_handles_corruption(reader, data):
    """Pass corrupted copies of `data` to `reader`, and assert that some are rejected."""
    generator, error_count = random.Random(5), 0
    for _ in range(MUTATION_COUNT):
        mutated = bytearray(data)
        for _ in range(generator.randint(1, 4)):
            offset = generator.randrange(min(len(data), generator.choice([60, 600, len(data)])))
            injected = generator.choice([*INJECTED_BYTES, generator.randbytes(4)])
            mutated[offset : offset + generator.choice([0, len(injected), len(injected), 9])] = (
                injected
            )
        if generator.random() < 0.3:
            del mutated[generator.randrange(len(data)) :]
        try:
            reader(bytes(mutated))
        except InputError as error:
            assert error.code.isidentifier()
            assert error.detail.endswith(".")
            error_count += 1
    assert error_count


@pytest.mark.parametrize("name", [*TABLES, *INSTRUMENT_FILES, *REAL_FILES])
def test_corrupt_spectra_raise_only_input_errors(make_dataset, name):
    def process_file(data):
        dataset, _ = make_dataset(data)
        summarize_dataset(dataset).model_dump_json()
        if name in TABLES:
            list(write_dataset_csv(dataset))

    data = (TABLES | INSTRUMENT_FILES).get(name) or get_sample_file(name).path.read_bytes()
    assert_handles_corruption(process_file, data)


def test_corrupt_references_raise_only_input_errors(make_dataset):
    table = b'id,SOC,pH,depth\na,1.5,"6,5",0-10\nb,2,7,0-10\nc,<1,n.d.,\n'
    assert_handles_corruption(lambda data: make_dataset(WIDE_CSV, references=data), table)


def test_corrupt_runs_raise_only_input_errors(make_upload):
    export = make_field_spectra(load_soils("limesoda_ssp58").spectra, [10, 11], [50, 51])
    assert_handles_corruption(
        lambda data: list(read_run(make_upload(data), ReadOptions(), Limits())), export
    )


def test_corrupt_vsec_logs_raise_only_input_errors(make_upload):
    assert_handles_corruption(
        lambda data: read_vsec(make_upload(data), Limits()), make_vsec_log([10], [50], [1], [2])
    )
