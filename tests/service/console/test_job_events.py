import json

from playwright.sync_api import expect

from benchmarks.harness import simulated
from models_store.settings import Settings
from service.server import run_embedded_service
from tests.service.console.actions import sign_in


def test_keep_alive_comment_does_not_interrupt_the_event_stream(page, tmp_path):
    with run_embedded_service(Settings(home=tmp_path), workers=0) as client:
        dataset = simulated.upload_dataset(client, simulated.make_soil_table())
        job = client.post("/v1/calibrations", simulated.make_calibration_request(dataset, "idle"))
        body = f": ping\n\ndata: {json.dumps(job | {'status': 'cancelled'})}\n\n"
        page.route("**/events", lambda route: route.fulfill(body=body))

        sign_in(page, client, path=f"jobs/{job['id']}")

        expect(page.get_by_role("status")).to_have_text("Cancelled")
