import json
from datetime import timedelta

import pytest

from benchmarks.harness import simulated
from benchmarks.harness.simulated_fields import create_map, make_rectangle
from models_store.store import Store
from models_store.tables.batches import Batch
from tests.support.daily_batches import EAST, SOILS, WEST, upload_rows

OPTIONS = {"cell_size": 25}


def post_map(admin, batch_ids, headers=None, **options):
    body = {"batches": batch_ids, **OPTIONS, **options}
    return admin.http.post("/v1/maps", json=body, headers=headers)


def map_batches(admin, batch_ids, **options):
    response = post_map(admin, batch_ids, **options)
    assert response.status_code == 202, response.text
    return admin.get(f"/v1/maps/{admin.wait_for_result(response.json())['map']}")


def get_warning_codes(field_map):
    return [warning["code"] for warning in field_map["warnings"]]


@pytest.fixture(scope="module")
def days(admin, model):
    return [upload_rows(admin, model, WEST, name="Monday"), upload_rows(admin, model, EAST)]


@pytest.fixture(scope="module")
def field_map(admin, days):
    return map_batches(admin, days)


def test_map_equals_that_of_one_batch_with_all_samples(admin, model, field_map):
    batch = upload_rows(admin, model, range(30))
    expected = admin.get(create_map(admin, f"/v1/batches/{batch}", **OPTIONS))
    for name in ("mean", "lower", "upper"):
        assert field_map["targets"]["SOC"][name] == pytest.approx(expected["targets"]["SOC"][name])
    assert field_map["readings"] == expected["readings"]


def test_map_names_its_batches(field_map, days):
    assert (field_map["name"], field_map["batch"]) == ("Monday and 1 more", None)
    assert field_map["batches"] == days


def test_order_and_repeats_of_ids_have_no_effect(admin, field_map, days):
    other_map = map_batches(admin, [days[1], days[0], days[1]])
    assert (other_map["batches"], other_map["targets"]) == (days, field_map["targets"])


def test_map_is_listed_for_each_batch(admin, field_map, days):
    for batch in days:
        assert field_map["id"] in [item["id"] for item in admin.list_all("/v1/maps", batch=batch)]


def test_readings_have_the_samples_of_all_batches(admin, field_map):
    features = admin.get(f"/v1/maps/{field_map['id']}/readings")["features"]
    assert [point["properties"]["sample_id"] for point in features] == list(SOILS["sample_id"])


def test_each_interval_is_read_at_its_own_coverage(admin, model, days, field_map):
    other_map = map_batches(admin, [upload_rows(admin, model, WEST, coverage=0.5), days[1]])
    east_last = map_batches(admin, [other_map["batches"][1], upload_rows(admin, model, EAST)])
    assert (other_map["coverage"], east_last["coverage"]) == (0.5, 0.9)
    actual, expected = (item["targets"]["SOC"] for item in (east_last, field_map))
    expected_width = expected["upper"] - expected["lower"]
    assert actual["upper"] - actual["lower"] == pytest.approx(expected_width, rel=0.2)


def test_repeated_sample_keeps_its_newest_result(admin, model, days):
    spectrum = simulated.make_json_samples(SOILS.sort("SOC"))["samples"][20]["spectrum"]
    rescan = upload_rows(admin, model, [0], {"spectrum": spectrum})
    actual = map_batches(admin, [*days, rescan])
    expected = map_batches(admin, [days[1], rescan, upload_rows(admin, model, range(1, 15))])
    assert (actual["readings"]["used"], actual["readings"]["superseded"]) == (30, 1)
    assert get_warning_codes(actual) == ["repeated_samples"]
    assert actual["targets"]["SOC"]["mean"] == pytest.approx(expected["targets"]["SOC"]["mean"])


@pytest.mark.parametrize(
    ("changes", "used_count"),
    [
        pytest.param({"spectrum": [None]}, 30, id="no value"),
        pytest.param({"longitude": None, "latitude": None}, 30, id="no position"),
        pytest.param({"longitude": 11.602}, 31, id="150 m away"),
    ],
)
def test_reused_id_does_not_supersede(admin, model, days, changes, used_count):
    readings = map_batches(admin, [*days, upload_rows(admin, model, [0], changes)])["readings"]
    assert (readings["used"], readings["superseded"]) == (used_count, 0)


@pytest.mark.parametrize(
    ("first", "second", "option", "value"),
    [
        ({"layer": "A"}, {"layer": "B"}, "layer", "A"),
        ({"sampling_date": "2024-05-01"}, {"sampling_date": "2026-05-01"}, "year", 2024),
    ],
)
def test_layers_and_years_of_different_batches_are_not_mixed(
    admin, model, first, second, option, value
):
    batch_ids = [upload_rows(admin, model, WEST, {"metadata": cells}) for cells in (first, second)]
    assert post_map(admin, batch_ids).json()["code"] == f"{option}_required"
    assert map_batches(admin, batch_ids, **{option: value})["readings"]["used"] == len(WEST)


def test_uploads_far_apart_get_a_warning(admin, settings, model, days):
    old_batch = upload_rows(admin, model, WEST)
    with Store(settings).write() as session:
        session.get_one(Batch, old_batch).created_at -= timedelta(days=400)
    assert get_warning_codes(map_batches(admin, [old_batch, days[1]])) == ["uploads_far_apart"]


def test_different_models_are_rejected(admin, model, days, new_model, unique_name):
    problem = post_map(admin, [*days, upload_rows(admin, new_model(unique_name), EAST)]).json()
    assert problem["code"] == "model_conflict"
    assert all(name in problem["detail"] for name in ("Monday", model, unique_name))


def test_different_units_are_rejected(admin, new_model, unique_name):
    first = upload_rows(admin, new_model(unique_name), WEST)
    dataset = simulated.upload_dataset(admin, simulated.make_soil_table(), units='{"SOC": "g/kg"}')
    simulated.calibrate_model(admin, dataset, unique_name)
    problem = post_map(admin, [first, upload_rows(admin, unique_name, EAST, version=2)]).json()
    assert problem["code"] == "unit_conflict"
    assert "SOC (%)" in problem["detail"] and "SOC (g/kg)" in problem["detail"]


@pytest.fixture(scope="module")
def mixed_days(admin, dataset, key_for):
    """A predict key, and its client's batches of the unreleased version 2 and then version 1."""
    for _ in range(2):
        simulated.calibrate_model(admin, dataset, "mixed-days")
    headers = key_for("calibrate", "surveyor")
    batch_ids = [
        upload_rows(admin, "mixed-days", rows, headers=headers, version=version)
        for rows, version in ((WEST, 2), (EAST, 1))
    ]
    admin.request("PUT", "/v1/models/mixed-days/policy", json={"require_reason": True})
    return key_for("predict", "surveyor"), batch_ids


def test_mixed_and_unreleased_versions_get_warnings(admin, mixed_days):
    field_map = map_batches(admin, mixed_days[1])
    assert get_warning_codes(field_map) == ["unreleased_version", "mixed_versions"]


def test_predict_key_cannot_include_an_unreleased_version(admin, mixed_days):
    headers, batch_ids = mixed_days
    assert post_map(admin, batch_ids, headers).json()["code"] == "unreleased_version"
    assert post_map(admin, batch_ids[1:], headers).status_code == 202


def test_predict_key_cannot_include_another_clients_batch(admin, model, days, key_for):
    headers = key_for("predict", "neighbour")
    own_batch = upload_rows(admin, model, WEST, headers=headers)
    assert post_map(admin, [own_batch, days[1]], headers).json()["code"] == "batch_not_found"


def test_readings_require_access_to_the_batches(admin, days, key_for):
    field_map = map_batches(admin, days, headers=key_for("calibrate", "agronomist"))
    route, headers = f"/v1/maps/{field_map['id']}", key_for("predict", "agronomist")
    assert admin.http.get(route, headers=headers).status_code == 200
    assert admin.http.get(f"{route}/readings", headers=headers).status_code == 404


def test_deleting_one_batch_deletes_the_map_but_not_the_other_batch(admin, model, days):
    batch = upload_rows(admin, model, EAST)
    field_map = map_batches(admin, [days[0], batch])
    admin.request("DELETE", f"/v1/batches/{batch}")
    assert admin.http.get(f"/v1/maps/{field_map['id']}").status_code == 404
    assert admin.http.get(f"/v1/batches/{days[0]}").status_code == 200


@pytest.mark.parametrize("batch_ids", [[], ["a"] * 1001, ["a\0"]], ids=["none", "1,001", "NUL"])
def test_bad_batch_list_is_rejected(admin, batch_ids):
    assert post_map(admin, batch_ids).json()["errors"][0]["field"].startswith("batches")


def test_command_maps_several_batches_inside_a_boundary(soilcal, days, tmp_path):
    (tmp_path / "field.geojson").write_text(json.dumps(make_rectangle(-10, -10, 210, 210)))
    arguments = f"--batch {days[0]} --batch {days[1]} --boundary field.geojson --cell-size 25"
    field_map = soilcal(f"maps make {arguments} --json").json
    assert (field_map["batches"], field_map["readings"]["used"]) == (days, 25)


def test_command_accepts_the_batch_flag_after_one_id(soilcal, days):
    assert soilcal(f"maps make {days[0]} --batch --cell-size 25 --json").json["batch"] == days[0]


def test_command_rejects_several_runs(soilcal):
    result = soilcal("maps make a b")
    assert result.code == 2 and "--batch" in result.err
