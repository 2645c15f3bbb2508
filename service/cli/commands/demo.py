"""`soilcal demo`: run the demo workflow on an embedded service."""

from importlib.util import find_spec

from soilcal.core.errors import InputError


def start_demo() -> None:
    """Calibrate on real soils, and predict some that were held out."""
    if not find_spec("LimeSoDa"):
        raise InputError("demo_data_missing", "The demo's soils are an extra: pip install limesoda")
    from service.cli.demo_workflow import run_demo
    from service.cli.installation import read_settings
    from service.server import run_embedded_service

    settings = read_settings()
    report_directory = settings.home.expanduser().absolute() / "reports"
    with run_embedded_service(settings) as client:
        report_directory.mkdir(parents=True, exist_ok=True)
        run_demo(client, report_directory)
