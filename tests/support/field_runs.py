"""Simulated runs along a straight track."""

import numpy as np
import polars as pl
from pyproj import Geod

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import upload_run
from benchmarks.harness.veris_files import make_field_spectra
from soilcal.core.spectra import Spectra

SOILS = simulated.make_soil_table()
SPECTRA = SOILS[:, 3:].to_numpy(order="c")


def make_track(count, spacing=25.0):
    """Return the longitudes and latitudes of a line to the north-east."""
    start = (np.full(count, value) for value in (9.0, 48.0, 45.0))
    return Geod(ellps="WGS84").fwd(*start, spacing * np.arange(count))[:2]


def make_track_export(absorbance, longitude, latitude):
    spectra = Spectra.from_arrays(absorbance, simulated.WAVELENGTHS, "absorbance")
    return make_field_spectra(spectra, longitude, latitude)


def upload_track(admin, absorbance=SPECTRA, headers=None, **fields):
    """Upload one reading per row of `absorbance`, 25 m apart, and return the run's route."""
    export = make_track_export(absorbance, *make_track(len(absorbance)))
    return upload_run(admin, export, headers, **fields)


def download_table(admin, route):
    return pl.read_csv(admin.request("GET", route).content, infer_schema_length=None)
