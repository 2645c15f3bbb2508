"""The handler of each job kind."""

from typing import Any

from worker.jobs.adaptation import AdaptationHandler
from worker.jobs.base import JobHandler
from worker.jobs.batch import BatchHandler
from worker.jobs.calibration import CalibrationHandler
from worker.jobs.comparison import ComparisonHandler
from worker.jobs.map import MapHandler
from worker.jobs.replay import ReplayHandler
from worker.jobs.run import RunHandler
from worker.jobs.run_calibration import RunCalibrationHandler
from worker.jobs.version_test import VersionTestHandler

JOB_HANDLERS: dict[str, type[JobHandler[Any, Any]]] = {
    AdaptationHandler.kind: AdaptationHandler,
    BatchHandler.kind: BatchHandler,
    CalibrationHandler.kind: CalibrationHandler,
    ComparisonHandler.kind: ComparisonHandler,
    MapHandler.kind: MapHandler,
    ReplayHandler.kind: ReplayHandler,
    RunHandler.kind: RunHandler,
    RunCalibrationHandler.kind: RunCalibrationHandler,
    VersionTestHandler.kind: VersionTestHandler,
}
