"""Batches and runs in which several samples share an id, and their laboratory values."""

import polars as pl
import pytest

import soilcal
from benchmarks.harness import simulated
from tests.support.batch_requests import parse_csv_rows, submit_batch, wait_for_batch

SOILS = simulated.make_soil_table().drop("SOC", "clay")


def make_table(sample_id, **columns):
    """Build a table of different soils under one id, one per cell of the columns."""
    row_count = len(next(iter(columns.values())))
    series = [pl.Series(name, cells) for name, cells in columns.items()]
    return SOILS[:row_count].with_columns(*series, sample_id=pl.lit(sample_id))


def submit_table(admin, model, table):
    return wait_for_batch(
        admin, admin.http.post("/v1/batches", **simulated.make_csv_form(table, model=model))
    )


def predict_separately(admin, model, row_count):
    body = simulated.make_json_samples(SOILS[:row_count])
    return simulated.get_predicted_values(admin.post(f"/v1/models/{model}/predict", body))


def post_values(admin, text, **fields):
    return admin.http.post("/v1/lab-values", files={"file": ("lab.csv", text)}, data=fields)


def get_lab_values(admin, sample_id, target="SOC"):
    results = admin.get("/v1/results", sample_id=sample_id)["items"]
    results.sort(key=lambda result: (result["created_at"], result["position"]))
    return [result["lab_values"].get(target, {}).get("value") for result in results]


def upload_run(admin, model, table):
    job = admin.request(
        "POST", "/v1/veris/runs", **simulated.make_csv_form(table, model=model)
    ).json()
    return admin.wait_for_result(job)["run"]


@pytest.mark.parametrize(
    "columns",
    [
        {"sampling_date": ["2022-04-01", "2027-04-01"]},
        {"layer": ["A", "B"]},
        {"depth_bottom_cm": ["10.0", "30.0"]},
        {"latitude": ["48.1", "48.54"], "longitude": ["9.5", "9.5"]},
    ],
    ids=lambda columns: next(iter(columns)),
)
def test_samples_sharing_an_id_get_separate_results(admin, model, columns):
    batch = submit_table(admin, model, make_table("split", **columns))
    results = admin.get(f"{batch}/results")
    rows = parse_csv_rows(admin.http.get(f"{batch}/results?format=csv").text)
    assert simulated.get_predicted_values(results) == pytest.approx(
        predict_separately(admin, model, 2)
    )
    assert {name: [row[name] for row in rows] for name in columns} == columns
    assert [warning["code"] for warning in admin.get(batch)["warnings"]] == ["ids_repeated"]


def test_json_scans_are_grouped_by_their_details(admin, model):
    body = simulated.make_json_samples(SOILS[:1])
    details = [
        {"longitude": 9.5, "latitude": 48.1, "metadata": {"sampled_at": "2027-04-01T08:00"}},
        {"longitude": 9.5001, "latitude": 48.1, "metadata": {"sampled_at": "2027-04-01T16:00"}},
        {"metadata": {"sampled_at": "2027-04-01"}},
        {"metadata": {"sampled_at": "2022-04-01"}},
    ]
    body["samples"] = [body["samples"][0] | scan for scan in details]
    results = admin.get(f"{wait_for_batch(admin, submit_batch(admin, model, body))}/results")[
        "results"
    ]
    assert [(r["metadata"]["sampled_at"][:4], r.get("longitude")) for r in results] == [
        ("2027", 9.5),
        ("2022", None),
    ]


def test_python_separates_samples_by_projected_position():
    dataset = soilcal.read(simulated.make_soil_table(), "absorbance")
    model = soilcal.calibrate(dataset, ["SOC"], recipe=simulated.PLSR, workers=1, progress=False)
    table = make_table("split", x=[500_000, 500_000], y=[5_316_300, 5_365_300])
    results = model.predict(soilcal.read(table, "absorbance", crs="EPSG:32632"))
    expected = model.predict(soilcal.read(SOILS[:2], "absorbance"))["SOC"]
    assert results["SOC"].to_list() == pytest.approx(expected.to_list())
    assert results["latitude"].to_list() == pytest.approx([48, 48.441], abs=1e-3)


def test_laboratory_values_are_matched_by_layer(admin, model):
    submit_table(admin, model, make_table("by-layer", layer=["1", "2"]))
    post_values(admin, "id,layer,SOC\nby-layer,2,1.5\nby-layer,1,3").raise_for_status()
    assert get_lab_values(admin, "by-layer") == [3, 1.5]


def test_json_laboratory_values_select_a_batch_by_sampling_date(admin, model):
    for day in ("2022-04-01", "2027-04-01"):
        submit_table(admin, model, make_table("by-date", sampling_date=[day]))
    row = {"id": "by-date", "sampling_date": "2027-04-01", "values": {"SOC": 2}}
    admin.post("/v1/lab-values", {"samples": [row]})
    assert get_lab_values(admin, "by-date") == [None, 2]


@pytest.mark.parametrize(
    ("text", "code"),
    [("id,SOC\nunclear,2", "ambiguous_sample"), ("id,layer,SOC\nunclear,C,2", "no_matching_ids")],
)
def test_a_value_that_identifies_no_single_sample_is_refused(admin, model, text, code):
    batch = submit_table(admin, model, make_table("unclear", layer=["A", "B"]))
    response = post_values(admin, text, batch=batch.rpartition("/")[2])
    assert (response.status_code, response.json()["code"]) == (422, code)


def test_analyses_from_different_days_match_one_result(admin, model):
    submit_table(admin, model, make_table("two-days", sampling_date=["2027-04-01"]))
    text = "id,Date,SOC,clay\ntwo-days,2027-05-01,2,\ntwo-days,2027-05-03,,20"
    post_values(admin, text).raise_for_status()
    assert [get_lab_values(admin, "two-days", name) for name in ("SOC", "clay")] == [[2], [20]]


def test_two_layers_values_are_not_given_to_a_result_without_a_layer(admin, model):
    submit_table(admin, model, make_table("no-layer", note=["x"]))
    response = post_values(admin, "id,layer,SOC\nno-layer,A,3\nno-layer,B,1")
    assert response.json()["code"] == "conflicting_references"


def test_each_reading_of_a_run_keeps_its_depth(admin, model):
    table = make_table(
        "P1", depth_top_cm=[0, 10], depth_bottom_cm=[10, 30], lon=[9, 9], lat=[48, 48]
    )
    run = upload_run(admin, model, table)
    rows = parse_csv_rows(admin.http.get(f"/v1/veris/runs/{run}/points?format=csv").text)
    depths = [(float(row["depth_top_cm"]), float(row["depth_bottom_cm"])) for row in rows]
    assert depths == [(0, 10), (10, 30)]


def test_a_value_is_matched_to_the_reading_of_its_layer(admin, dataset):
    simulated.calibrate_model(admin, dataset, "layered")
    run = upload_run(admin, "layered", make_table("P1", layer=["A", "B"], lon=[9, 9], lat=[48, 48]))
    assert post_values(admin, "id,SOC\nP1,2", run=run).json()["code"] == "ambiguous_sample"
    post_values(admin, "id,layer,SOC\nP1,B,2", run=run).raise_for_status()
    monitoring = admin.get("/v1/models/layered/versions/1/monitoring")["targets"]["SOC"]
    errors = [point["error"] for point in monitoring["points"]]
    assert errors == pytest.approx([predict_separately(admin, "layered", 2)[1] - 2])


def test_added_references_set_dataset_positions(admin, dataset):
    file = {"file": ("cores.csv", "sample_id,x,y,pH\nS000,500000,5316300,6")}
    path = f"/v1/datasets/{dataset}/references"
    created = admin.request("POST", path, files=file, data={"crs": "EPSG:32632"}).json()
    columns = admin.get(f"/v1/datasets/{created['id']}/samples")["items"][0]["columns"]
    assert [float(columns[name]) for name in ("longitude", "latitude")] == pytest.approx([9, 48])


@pytest.fixture(scope="module")
def model_with_second_instrument(admin, dataset):
    for _ in range(2):
        simulated.calibrate_model(admin, dataset, "two-instruments")
    admin.request("PUT", "/v1/models/two-instruments/instruments/second", json={"version": 2})
    return "two-instruments"


def test_a_runs_instrument_column_selects_the_version(admin, model_with_second_instrument):
    table = make_table("P1", instrument=["second"] * 2, lon=[9, 9], lat=[48, 48])
    run = admin.get(f"/v1/veris/runs/{upload_run(admin, model_with_second_instrument, table)}")
    assert (run["instrument"], run["predictions"][0]["version"]) == ("second", 2)


def test_a_run_whose_instruments_need_two_versions_is_refused(admin, model_with_second_instrument):
    table = make_table("P1", instrument=["first", "second"], lon=[9, 9], lat=[48, 48])
    form = simulated.make_csv_form(table, model=model_with_second_instrument)
    assert admin.http.post("/v1/veris/runs", **form).json()["code"] == "instruments_mixed"


def test_a_check_soil_scanned_on_two_days_stays_out_of_a_dataset(admin):
    admin.request("PUT", "/v1/check-soils/QC-DAYS")
    check_soils = make_table("QC-DAYS", date=["2027-04-01", "2027-04-02"])
    table = pl.concat([check_soils, make_table("S1", date=["2027-04-01"])])
    samples = admin.get(f"/v1/datasets/{simulated.upload_dataset(admin, table)}/samples")["items"]
    assert [sample["id"] for sample in samples] == ["S1"]


def test_selection_round_trip_distinguishes_layers_of_one_id(admin, dataset):
    simulated.calibrate_model(admin, dataset, "picked")
    submit_table(admin, "picked", make_table("profile", layer=["A", "B"]))
    post_values(admin, "id,layer,SOC\nprofile,A,3", model="picked").raise_for_status()

    picks = admin.http.get("/v1/models/picked/versions/1/picks?count=1&format=csv")
    order = pl.read_csv(picks.content, infer_schema=False).with_columns(SOC=1.5)
    post_values(admin, order.write_csv()).raise_for_status()
    extended = admin.post(f"/v1/datasets/{dataset}/lab-values", {"model": "picked"})

    samples = admin.get(f"/v1/datasets/{extended['id']}/samples", search="profile")["items"]
    columns = [sample["columns"] for sample in samples]
    assert [(row["layer"], row["SOC"], row["same_soil"]) for row in columns] == [
        ("A", "3", "profile"),
        ("B", "1.5", "profile"),
    ]
