"""The stored outputs that tasks pass to later stages."""

from collections.abc import Iterable
from functools import cache

from soilcal.core.errors import InputError
from soilcal.core.metrics import Resamples
from soilcal.core.numerics.arrays import Floats, Ints
from soilcal.core.serialization import SerializableRecord, loads
from soilcal.fitting.fit import FittedTarget
from soilcal.methods.selection.selector import Selection
from soilcal.model.description import Failure
from soilcal.plans.base import OutputReader
from soilcal.plans.trials import Splitting, Trial


class Splits(SerializableRecord, record="Splits"):
    """The validation rows of each split."""

    held: list[Ints]


class SplitResult(SerializableRecord, record="Outcome"):
    """The result of one split's fit for one target. The final fit has no validation rows."""

    rows: Ints
    predicted: Floats
    spread: Floats
    selected: Floats  # the selected band positions
    tuned: Floats | None = None
    bands: int = 0
    resamples: Resamples | None = None
    fitted: FittedTarget | None = None


class TaskResult(SerializableRecord, record="UnitResult"):
    """The output of a select or fit task, with one list item per split."""

    selections: list[Selection] = []
    outcomes: list[dict[str, SplitResult]] = []
    seconds: float
    failure: Failure | None = None


class TaskOutputs:
    """A cached reader of earlier tasks' outputs. Reading a failed task raises its `InputError`."""

    def __init__(self, splittings: Iterable[Splitting], read_output: OutputReader) -> None:
        self._splittings = list(splittings)
        self._load_splits = cache(lambda index: loads(read_output("split", index), Splits))
        self._load_result = cache(lambda stage, index: loads(read_output(stage, index), TaskResult))

    def get_validation_rows(self, splitting: Splitting) -> list[Ints]:
        return self._load_splits(self._splittings.index(splitting)).held

    def get_selection(self, trial: Trial, split: int) -> Selection:
        task_offset, index = divmod(split, trial.splits_per_task)
        return self._get_task_result("select", trial.task_indices[task_offset]).selections[index]

    def get_split_results(self, trial: Trial, target: str) -> list[SplitResult]:
        results = (self._get_task_result("fit", index) for index in trial.task_indices)
        return [by_target[target] for result in results for by_target in result.outcomes]

    def get_total_seconds(self, trial: Trial, target: str) -> float:
        selections = [by_target[target] for by_target in trial.selections if by_target]
        tasks = [("select", index) for selection in selections for index in selection.task_indices]
        tasks += [("fit", index) for index in trial.task_indices]
        return sum(self._get_task_result(*task).seconds for task in tasks)

    def _get_task_result(self, stage: str, task_index: int) -> TaskResult:
        result: TaskResult = self._load_result(stage, task_index)
        if result.failure:
            raise InputError(result.failure.code, result.failure.detail)
        return result
