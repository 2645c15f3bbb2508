"""Selecting samples for analysis from a dataset and from stored results."""

import polars as pl
import pytest

from benchmarks.harness import simulated
from tests.support.quality_requests import (
    make_lab_values,
    make_prefixed_soils,
    post_lab_values,
    store_batch,
)


@pytest.mark.parametrize("method", ["kmeans", "kennard_stone"])
def test_dataset_selection_avoids_analysed_samples(admin, method):
    table = simulated.make_soil_table(60)
    is_analysed = (pl.col("SOC") < 3) & (pl.int_range(60) % 4 > 0)
    dataset = simulated.upload_dataset(
        admin, table.with_columns(SOC=pl.when(is_analysed).then("SOC"))
    )
    route = f"/v1/datasets/{dataset}/picks"

    file = admin.request("GET", route, params={"count": 3, "method": method, "format": "csv"})

    selected = table.with_columns(analysed=is_analysed).join(
        pl.read_csv(file.content), on="sample_id"
    )
    assert (len(selected), selected["analysed"].any()) == (3, False)
    assert selected["SOC"].median() > 3
    assert admin.http.get(route, params={"count": 60}).json()["code"] == "too_few_samples"


def test_selected_novel_samples_round_trip_through_csv(admin, new_model):
    model, typical = new_model("taught"), make_prefixed_soils("usual-", 30)
    rich = make_prefixed_soils("rich-", 8, seed=5).with_columns(pl.col(r"^1[34]\d\d$") + 0.15)
    for table in (typical, rich, rich):
        batch = store_batch(admin, model, table)
    route = f"/v1/models/{model}/versions/1/picks"

    file = admin.request("GET", route, params={"count": 2, "format": "csv"}).content

    order = pl.read_csv(file, infer_schema=False).with_columns(SOC=pl.lit(4.5))
    assert (order["sample_id"][0][:4], order["batch"][0]) == ("rich", batch)
    response = admin.request("POST", "/v1/lab-values", files={"file": order.write_csv().encode()})
    assert response.json()["added"] == 2
    post_lab_values(admin, make_lab_values(typical[:1], "clay")).raise_for_status()
    remaining = admin.get(route, count=36)
    assert {sample["id"] for sample in remaining["samples"]}.isdisjoint(order["sample_id"])
    assert (remaining["considered"], remaining["analysed"]) == (38, 2)
