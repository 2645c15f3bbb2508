"""Spectra and laboratory values, read from files or from a data frame."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property, partial
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from soilcal.core.dataset import Dataset
from soilcal.core.grid import AxisUnit
from soilcal.core.numerics.arrays import Floats
from soilcal.core.results import Reason
from soilcal.core.spectra import Signal
from soilcal.datasets.derivation import DatasetEdits, derive_from_parents
from soilcal.datasets.options import DatasetOptions
from soilcal.datasets.reading import build_dataset, collect_uploads, georeference_scans
from soilcal.formats.limits import Limits
from soilcal.formats.reading import read_scans
from soilcal.formats.scans import Scans
from soilcal.interface.arrays import ARRAY_NAME, has_id_index, read_array
from soilcal.interface.display import DisplayMixin

if TYPE_CHECKING:
    from soilcal.interface.exploration import PcaFrames

FilePath = str | PathLike[str]


class SoilDataset(DisplayMixin):
    """Spectra and laboratory values, as returned by `read`. Repeat scans are averaged.

    Attributes:
        name: The stem of the first file's name.
        instrument: The instrument given to `read`, or None.
    """

    def __init__(
        self,
        name: str,
        scans: Sequence[Scans],
        assemble: Callable[[], tuple[Dataset, list[Reason]]],
        instrument: str | None = None,
    ) -> None:
        self.name = name
        # Prediction uses the raw scans, so that even those that assembly drops get a result.
        self.scans, self._assemble, self.instrument = scans, assemble, instrument

    @cached_property
    def _assembled(self) -> tuple[Dataset, list[Reason]]:
        dataset, reasons = self._assemble()
        self._emit_warnings(reasons)
        return dataset, reasons

    def get_prediction_scans(self) -> Sequence[Scans]:
        """Return the raw scans and emit the reader's warnings, without assembling the dataset."""
        self._emit_warnings(reason for part in self.scans for reason in part.warnings)
        return self.scans

    def _emit_warnings(self, reasons: Iterable[Reason]) -> None:
        for reason in reasons:
            warnings.warn_explicit(reason.message, UserWarning, self.name, 0)

    @property
    def data(self) -> Dataset:
        """The internal `Dataset`, assembled on first use."""
        return self._assembled[0]

    @property
    def warnings(self) -> list[Reason]:
        """The reader's assumptions and exclusions, each with a `code` and a `message`."""
        return self._assembled[1]

    @property
    def ids(self) -> list[str]:
        """The sample ids, in the order of the rows of `spectra` and `table`."""
        return self.data.ids

    @property
    def wavelengths(self) -> Floats:
        """The band positions, shape (bands,), ascending, in the files' unit (nm or cm-1)."""
        return self.data.spectra.grid.positions

    @property
    def spectra(self) -> Floats:
        """The mean of each sample's scans, shape (samples, bands)."""
        return self.data.spectra.values

    @property
    def table(self) -> pl.DataFrame:
        """One row per sample, with `sample_id` and every column that is not a band."""
        dataset = self.data
        numbers = {name: dataset.get_target(name).values for name in dataset.numbers}
        return pl.DataFrame(dataset.texts | numbers, nan_to_null=True).select(
            pl.Series("sample_id", dataset.ids), pl.exclude("sample_id")
        )

    def derive(self, *others: SoilDataset, **edits: Any) -> SoilDataset:
        """Return a new dataset that is merged, filtered or corrected. This one is unchanged.

        Args:
            *others: Datasets to merge with this one.
            **edits: `where`, `exclude`, `corrections` and `reason`, as in the HTTP API.

        Raises:
            InputError: If the datasets cannot be merged or an edit does not apply.
            pydantic.ValidationError: If an edit is malformed.
        """
        parents: dict[str, Dataset] = {}
        for parent in (self, *others):
            name = f"{parent.name} {len(parents) + 1}" if parent.name in parents else parent.name
            parents[name] = parent.data
        dataset, reasons, _ = derive_from_parents(parents, DatasetEdits(**edits))
        scans = Scans(ids=dataset.ids, spectra=dataset.spectra, columns=dataset.texts)
        return SoilDataset(self.name, [scans], lambda: (dataset, reasons), dataset.instrument)

    def compute_pca(
        self, components: int = 10, *, preprocess: Sequence[dict[str, Any]] = ()
    ) -> PcaFrames:
        """Compute the principal components of the centred, unscaled spectra.

        Args:
            components: The number of components. There are fewer if the spectra's rank is lower.
            preprocess: Preprocessing steps to apply first, as in a recipe.

        Returns:
            The frames `scores`, `loadings` and `variances`.

        Raises:
            InputError: If a step cannot be applied, or fewer than two spectra are usable.
            pydantic.ValidationError: If a step is malformed.
        """
        from soilcal.interface.exploration import compute_pca

        return compute_pca(self.data, components, preprocess)

    def find_outliers(
        self,
        rules: dict[str, Any] | Sequence[dict[str, Any]] = ({"method": "mahalanobis"},),
        *,
        preprocess: Sequence[dict[str, Any]] = (),
    ) -> pl.DataFrame:
        """List the samples that a recipe with these stages would exclude from this dataset.

        Args:
            rules: Outlier rules, as in a recipe. Each sees the samples that the previous one kept.
            preprocess: Preprocessing steps to apply first, as in a recipe.

        Returns:
            `sample_id` and `reason` for each outlier or unusable spectrum.

        Raises:
            InputError: If a step or rule cannot be applied, or fewer than two spectra remain.
            pydantic.ValidationError: If a step or rule is malformed.
        """
        from soilcal.interface.exploration import find_outliers

        return find_outliers(self.data, rules, preprocess)

    def __len__(self) -> int:
        return len(self.ids)

    def _get_display_parts(self) -> tuple[str, pl.DataFrame, Iterable[str]]:
        dataset, spectra = self.data, self.data.spectra
        rows = [
            {
                "property": name,
                "unit": column.unit or "",
                "samples": len(finite_values),
                "lowest": finite_values.min(),
                "median": np.median(finite_values),
                "highest": finite_values.max(),
            }
            for name, column in dataset.properties.items()
            if len(finite_values := column.values[np.isfinite(column.values)])
        ]
        title = f"{self.name}: {len(self):,} samples of {spectra.signal}, {spectra.grid}"
        notes = [*dataset.lineage, *(warning.message for warning in self.warnings)]
        return title, pl.DataFrame(rows), notes


def read(
    source: FilePath | Sequence[FilePath] | Any,
    signal: Signal | None = None,
    *,
    references: FilePath | Any = None,
    axis_unit: AxisUnit | None = None,
    wavelengths: ArrayLike | None = None,
    table: Any = None,
    **options: Any,
) -> SoilDataset:
    """Read spectra and laboratory values. The reader's assumptions are emitted as warnings.

    Args:
        source: A file, a directory, a polars or pandas frame, or a list of these. With
            `wavelengths`, an array of shape (scans, bands).
        signal: "absorbance", "reflectance" or "reflectance_percent", if the files do not say.
        references: A file or frame of laboratory values, joined on sample id.
        axis_unit: "nm" or "cm-1", if the files do not say.
        wavelengths: The band positions of an array, in any order.
        table: A frame or dict with a row for each row of an array: its id and laboratory values.
        **options: The other fields of an upload, such as `units={"SOC": "%"}`, `id_pattern`,
            `instrument` and `crs`.

    Returns:
        A dataset to calibrate on or to predict.

    Raises:
        InputError: If the files cannot be read as spectra.
        pydantic.ValidationError: If an option is malformed.
        TypeError: If `source` or `references` is neither a path nor a data frame, and there are
            no `wavelengths`; or if `table` is given without them.
    """
    read_options = DatasetOptions(signal=signal, axis_unit=axis_unit, **options)
    if table is not None and wavelengths is None:
        raise TypeError("table is for an array with wavelengths. For files, use references.")
    with TemporaryDirectory() as directory:
        if wavelengths is None:
            sources = source if isinstance(source, list | tuple) else [source]
            files = [
                _convert_to_path(item, Path(directory, f"frame {number}.csv"))
                for number, item in enumerate(sources, 1)
            ]
            scans = read_scans(collect_uploads(files), read_options, Limits())
            name = Path(files[0]).stem
        else:
            name, scans = ARRAY_NAME, read_array(source, wavelengths, table, read_options)
        csv_path = Path(directory, "values.csv")
        references_file = None if references is None else _convert_to_path(references, csv_path)
        assemble = cache(partial(build_dataset, scans, references_file, read_options))
        if references_file:
            assemble()
    located_scans = [georeference_scans(part, read_options.crs) for part in scans]
    return SoilDataset(name, located_scans, assemble, read_options.instrument)


def _convert_to_path(source: FilePath | Any, csv_path: Path) -> FilePath:
    """Return a path unchanged; write a data frame to `csv_path`, to be parsed like any table."""
    if isinstance(source, str | PathLike):
        return source
    if isinstance(source, pl.DataFrame):
        source.write_csv(csv_path)
    elif hasattr(source, "to_csv"):
        source.to_csv(csv_path, index=has_id_index(source))
    else:
        raise TypeError(
            f"Expected a path or a data frame; got {type(source).__name__}. "
            "An array of spectra needs `wavelengths`."
        )
    return csv_path
