"""The base class of calibration, comparison and adaptation plans."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial

# Returns the output of an earlier task, given its stage and index.
OutputReader = Callable[[str, int], bytes]
TaskMapper = Callable[[Callable[[int], bytes], range], Iterable[bytes]]


class Plan(ABC):
    """Work divided into ordered stages of independent tasks, which may run in any process.

    The last stage, "join", has one task, whose output is the plan's result.
    """

    @property
    @abstractmethod
    def stages(self) -> dict[str, int]:
        """The number of tasks in each stage, in execution order."""

    @property
    def fingerprint(self) -> str:
        """A hash of how the work is divided into tasks, if `stages` does not determine that."""
        return ""

    @abstractmethod
    def run_task(self, stage: str, task_index: int, read_output: OutputReader) -> bytes:
        """Run one task and return its serialised output."""

    def run_locally(self, map_tasks: TaskMapper = map) -> bytes:
        """Run all stages in this process. `map_tasks` may run a stage's tasks in parallel."""
        outputs: dict[str, list[bytes]] = {}
        for stage, task_count in self.stages.items():
            run = partial(self.run_task, stage, read_output=lambda name, i: outputs[name][i])
            outputs[stage] = list(map_tasks(run, range(task_count)))
        return outputs["join"][0]
