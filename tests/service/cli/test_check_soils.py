import polars as pl

from benchmarks.harness import simulated
from tests.support.quality_requests import offset_absorbance, store_batch


def test_control_signal_is_reported_on_surrounding_batches(soilcal, admin, model):
    added = soilcal("check-soils add QC-typed --client app --client local")
    assert "scanned by app, local" in added.out
    soil = simulated.make_soil_table()[20].with_columns(sample_id=pl.lit("qc-typed"))
    *_, previous_batch_id, _ = [
        store_batch(admin, model, offset_absorbance(soil, shift), instrument="typed")
        for shift in [0] * 5 + [0.01]
    ]

    predicted = soilcal(f"predict {model} new.csv --signal absorbance --batch --instrument typed")
    exported = soilcal(f"batches export {previous_batch_id} --format geojson")

    restart = soilcal("check-soils restart QC-typed --instrument typed")
    assert "signal stood" in predicted.err and "Addendum of" in exported.out
    assert restart.code == 0
