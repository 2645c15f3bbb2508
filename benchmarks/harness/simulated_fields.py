"""Simulated fields with known values at known coordinates."""

import numpy as np
from pyproj import Geod

from benchmarks.harness import simulated
from benchmarks.harness.veris_files import make_field_spectra
from soilcal.core.spectra import Spectra

FEATURES = np.exp(-(((simulated.WAVELENGTHS - np.array([[1400], [1900]])) / 80) ** 2))
MUNICH, PAMPAS = (11.6, 48.2), (-60.5, -34.2)


def make_passes(width=300, length=200, gap=20, step=5):
    """Return (east, north) in metres of readings along passes that run north."""
    east, north = np.meshgrid(np.arange(0, width + 1, gap), np.arange(0, length + 1, step))
    return np.column_stack([east.T.ravel(), north.T.ravel()]).astype(float)


def offsets_to_degrees(metres, origin=MUNICH):
    east, north = np.array(metres, float).reshape(-1, 2).T
    start = (np.full(len(east), value) for value in origin)
    bearings = np.degrees(np.arctan2(east, north))
    return np.column_stack(Geod(ellps="WGS84").fwd(*start, bearings, np.hypot(east, north))[:2])


def compute_true_carbon(metres):
    """Return carbon that rises eastwards, with a peak in the north-west."""
    east, north = np.array(metres, float).reshape(-1, 2).T
    return 2 + east / 200 + 2 * np.exp(-((east - 70) ** 2 + (north - 140) ** 2) / 45**2)


def make_veris_export(metres, origin=MUNICH, carbon=None):
    """Return a Veris file of soils like those of the `simulated` module."""
    carbon, random = (
        compute_true_carbon(metres) if carbon is None else carbon,
        np.random.default_rng(0),
    )
    amounts = np.column_stack([carbon / 50, random.uniform(20, 30, len(carbon)) / 400])
    values = 0.4 + amounts @ FEATURES + random.normal(0, 0.001, (len(carbon), FEATURES.shape[1]))
    spectra = Spectra.from_arrays(values, simulated.WAVELENGTHS, "absorbance")
    return make_field_spectra(spectra, *offsets_to_degrees(metres, origin).T)


def make_rectangle(west, south, east, north, origin=MUNICH):
    corners = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    return {"type": "Polygon", "coordinates": [offsets_to_degrees(corners, origin).tolist()]}


def upload_run(admin, content, headers=None, **fields):
    files = {"file": ("field spectra.txt", content)}
    response = admin.request("POST", "/v1/veris/runs", files=files, data=fields, headers=headers)
    return f"/v1/veris/runs/{admin.wait_for_result(response.json())['run']}"


def create_map(admin, source, **options):
    return f"/v1/maps/{admin.wait_for_result(admin.post(f'{source}/maps', options))['map']}"
