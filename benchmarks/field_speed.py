"""Time to map a long run on a simulated field, against PyKrige's moving window."""

import numpy as np
from pykrige import OrdinaryKriging
from rasterio.io import MemoryFile
from scipy.spatial import KDTree

from benchmarks.data import TARGET, make_mixtures, make_track
from benchmarks.harness.veris_files import iter_veris_lines
from benchmarks.report import (
    Check,
    Row,
    format_duration,
    format_gigabytes,
    make_speedup_row,
    measure_call,
)
from benchmarks.service import PLSR, MemoryMonitor, calibrate, start_service, upload_soils
from soilcal.core.spectra import Spectra
from soilcal.field.geometry.geodesy import find_utm_zone, to_metres
from soilcal.field.geometry.point_geometry import bin_points, estimate_gap
from soilcal.field.mapping.kriging import NEIGHBOUR_COUNT, KrigingModel

# PyKrige stores all pairs of readings (80 GB at 100,000), so it gets a subset or tiles.
MAX_PEER_READINGS = 10_000
TILE_METRES, MARGIN_METRES = 200, 50
SMALL_WINDOW = 32
NOISE = 0.2


def compute_true_pattern(metres):
    """Return the simulated property, from 0 to 1, at the coordinates `metres`."""
    east, north = metres.T
    return (2 + np.sin(east / 90 + np.cos(north / 130)) + np.sin(north / 70)) / 4


def krige_moving_window(coordinates, values, cells, neighbours):
    peer = OrdinaryKriging(*coordinates.T, values, variogram_model="exponential")
    window = min(neighbours, len(values))
    return peer.execute("points", *cells.T, backend="C", n_closest_points=window)[0]


def krige_moving_window_by_tiles(coordinates, values, cells, neighbours):
    estimates, tiles = np.empty(len(cells)), bin_points(cells, TILE_METRES)[1]
    for tile in range(tiles.max() + 1):
        tile_cells = cells[tiles == tile]
        low, high = tile_cells.min(axis=0) - MARGIN_METRES, tile_cells.max(axis=0) + MARGIN_METRES
        is_near = ((coordinates >= low) & (coordinates <= high)).all(axis=1)
        estimates[tiles == tile] = krige_moving_window(
            coordinates[is_near], values[is_near], tile_cells, neighbours
        )
    return estimates


def compare_kriging(peer, coordinates, values, cells, neighbours):
    """Time both sides, each fitting its covariance and computing estimates with variances."""
    seconds, estimates = measure_call(
        lambda: KrigingModel.fit(coordinates, values, estimate_gap(coordinates)).predict(cells)[0]
    )
    peer_seconds, peer_estimates = measure_call(peer, coordinates, values, cells, neighbours)
    rmse, peer_rmse = (
        np.sqrt(np.mean((surface - compute_true_pattern(cells)) ** 2))
        for surface in (estimates, peer_estimates)
    )
    check = Check(f"RMSE {rmse:.4f} against {peer_rmse:.4f}", rmse <= 1.02 * peer_rmse)
    method = peer.__name__.removeprefix("krige_").replace("_", " ")
    name = f"PyKrige's {method}, {neighbours} neighbours"
    return make_speedup_row(
        f"Kriging {len(coordinates):,} readings", seconds, name, peer_seconds, 10, check
    )


def map_through_service(degrees, quantiles):
    """Return the seconds, the peak memory of all service processes, and the GeoTIFF."""
    soils = make_mixtures(300, 351)
    order = np.argsort(soils.properties[TARGET])
    spectra = Spectra.from_arrays(soils.absorbance, soils.positions, "absorbance")
    with start_service() as service:
        client, path = service.client, service.directory / "run.txt"
        calibrate(client, upload_soils(service, soils), "served", PLSR)
        with path.open("w", newline="") as file:
            file.writelines(
                iter_veris_lines(
                    spectra.select_rows(order[(299 * quantiles).astype(int)]), *degrees.T
                )
            )
        run = client.wait_for_result(
            client.upload("/v1/veris/runs", [("file", path)], model="served")
        )["run"]
        with MemoryMonitor(service.api) as memory:
            seconds, result = measure_call(
                lambda: client.wait_for_result(client.post(f"/v1/veris/runs/{run}/maps", {}))
            )
        return (
            seconds,
            memory.peak,
            client.request("GET", f"/v1/maps/{result['map']}/raster").content,
        )


def measure_field_map(quick):
    degrees = np.column_stack(make_track(2500 if quick else 100_000))
    coordinates = to_metres(find_utm_zone(degrees), degrees)
    seconds, peak, geotiff = map_through_service(degrees, compute_true_pattern(coordinates))
    with MemoryFile(geotiff) as file, file.open() as raster:
        band = raster.read(1)
        rows, columns = np.nonzero(~np.isnan(band))
        cells = np.column_stack(raster.transform * (columns + 0.5, rows + 0.5))
    r = np.corrcoef(band[rows, columns], compute_true_pattern(cells))[0, 1]
    yield Row(
        f"A map of {len(coordinates):,} readings in {len(cells):,} cells, with zones: time, memory",
        f"{format_duration(seconds)}, {format_gigabytes(peak)}",
        target="under 30 s and 2 GB",
        meets_target=seconds < 30 and peak < 2e9,
        check=Check(f"r = {r:.2f} with the planted pattern", r > 0.8),
    )

    values = compute_true_pattern(coordinates) + np.random.default_rng(0).normal(
        0, NOISE, len(coordinates)
    )
    subset = slice(1000 if quick else MAX_PEER_READINGS)
    subset_cells = cells[KDTree(coordinates).query(cells)[1] < subset.stop]
    for neighbours in (NEIGHBOUR_COUNT, SMALL_WINDOW):
        yield compare_kriging(
            krige_moving_window, coordinates[subset], values[subset], subset_cells, neighbours
        )
        yield compare_kriging(krige_moving_window_by_tiles, coordinates, values, cells, neighbours)
