from models_store.settings import Settings
from service.server import run_embedded_service
from tests.support.daily_batches import EAST, WEST, upload_rows


def test_no_batch_of_a_queued_map_can_be_deleted(admin, model, tmp_path):
    export = admin.request("GET", f"/v1/models/{model}/versions/1/export").content
    with run_embedded_service(Settings(home=tmp_path), workers=1) as client:
        client.request("POST", "/v1/models/soc/versions", files={"file": ("m.soilcal", export)})
        batch_ids = [upload_rows(client, "soc", rows) for rows in (WEST, EAST)]
    with run_embedded_service(Settings(home=tmp_path), workers=0) as client:
        client.post("/v1/maps", {"batches": batch_ids})
        responses = [client.http.delete(f"/v1/batches/{batch}") for batch in batch_ids]
    assert [response.json()["code"] for response in responses] == ["in_use"] * 2
