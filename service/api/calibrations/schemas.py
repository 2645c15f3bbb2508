"""Request schemas of the calibration endpoints."""

from pydantic import ConfigDict

from worker.jobs.calibration import CalibrationJobSpec


class CalibrationRequest(CalibrationJobSpec):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"dataset": "5f0c2e9a71d4b8360c1e", "model": "carbon", "targets": ["SOC"]}]
        }
    )
