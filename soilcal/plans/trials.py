"""Splittings of the samples, and the trials that run on each split."""

from dataclasses import dataclass, field

from soilcal.methods.validation.bootstrap import Bootstrap
from soilcal.methods.validation.scheme import Scheme
from soilcal.recipes.recipe import Recipe

SECONDS_PER_TASK = 1.5


@dataclass(frozen=True, eq=False)
class Splitting:
    """A validation scheme applied to a target's samples. Scheme None is the final fit on all."""

    scheme: Scheme | None
    target: str
    group_by_site: bool  # if false, only the scans of one soil stay together
    split_count: int
    min_training_samples: int


@dataclass(eq=False)
class Trial:
    """The fit of some recipes, or one recipe's band selection, on each split of a splitting."""

    splitting: Splitting
    recipes: list[Recipe]
    targets: list[str]
    seconds: float
    resampling: Bootstrap | None = None
    # Per recipe, the trial that selects each target's bands.
    selections: list[dict[str, Trial]] = field(default_factory=list)
    task_indices: range = range(0)

    @property
    def splits_per_task(self) -> int:
        return max(1, int(SECONDS_PER_TASK / self.seconds))

    def get_task_splits(self, task_index: int) -> range:
        start = (task_index - self.task_indices.start) * self.splits_per_task
        return range(start, min(start + self.splits_per_task, self.splitting.split_count))
