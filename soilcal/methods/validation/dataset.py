from typing import Literal

from pydantic import Field

from soilcal.core.numerics.arrays import Ints
from soilcal.methods.validation.scheme import Scheme, SplitData


class OnDataset(Scheme):
    """A separate test set: another dataset that has the same properties."""

    method: Literal["dataset"] = "dataset"
    dataset: str = Field(min_length=1, max_length=200)
    """The id of the test dataset."""

    def split_rows(self, data: SplitData) -> list[Ints]:
        return [data.test_dataset_rows]

    def format_label(self, split_count: int, group_column: str | None) -> str:
        return "a separate test dataset"
