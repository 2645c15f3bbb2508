"""A service without workers, whose tasks a test executes one by one."""

from contextlib import contextmanager

from benchmarks.harness import simulated
from models_store.jobs import task_queue
from models_store.settings import Settings
from models_store.store import Store
from models_store.tables.jobs import Job
from service.server import run_embedded_service
from worker.jobs.handlers import JOB_HANDLERS
from worker.runtime.task_execution import execute_task


@contextmanager
def run_idle_service(home, database_url):
    """Yield the admin client and the store of a service that has the model `m`."""
    settings = Settings(home=home, database_url=database_url)
    store = Store(settings)
    with run_embedded_service(settings, workers=0) as admin:
        dataset = simulated.upload_dataset(admin, simulated.make_soil_table())
        job = admin.post("/v1/calibrations", simulated.make_calibration_request(dataset, "m"))
        run_job(store, job["id"])
        yield admin, store
    store.engine.dispose()


def run_job(store, job_id):
    while claimed := task_queue.claim_next_task(store, Job.id == job_id):
        execute_task(store.settings, JOB_HANDLERS[claimed[0]], claimed[1])
