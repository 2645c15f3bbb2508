"""The formats that carry every result with its status, for batches and runs alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal

from soilcal.formats.writers.geojson import write_geojson
from soilcal.formats.writers.result_table import Analyte, ResultTable
from soilcal.formats.writers.results_csv import write_csv

TableFormat = Literal["geojson", "csv"]
# Takes the results, their properties, and the names of the metadata columns.
TableWriter = Callable[[Iterable[ResultTable], Sequence[Analyte], Sequence[str]], Iterator[bytes]]

TABLE_WRITERS: dict[TableFormat, TableWriter] = {"geojson": write_geojson, "csv": write_csv}
