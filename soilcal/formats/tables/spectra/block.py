"""A block of a table's spectra and other cells, independent of the table's layout."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from soilcal.core.errors import InputError
from soilcal.core.numerics.arrays import Floats
from soilcal.core.results import Reason
from soilcal.core.spectra import Signal, Spectra
from soilcal.formats.scans import Columns, ReadOptions, make_unsupported_signal_error
from soilcal.formats.tables.cells import detect_decimal_marks
from soilcal.formats.tables.headers import (
    AUXILIARY_HEADER,
    QUANTITY_HEADER,
    TRANSMITTANCE_HEADER,
    match_headers,
    parse_signal,
)
from soilcal.formats.tables.sources.sheet import Sheet
from soilcal.formats.tables.spectra.bands import Bands, parse_axis_unit

BLOCK_VALUES = 1 << 19


@dataclass
class Block:
    """Consecutive samples of a table. `values` is (samples, bands).

    `ragged` lists the rows whose cell count differs from the header's. `ids` is set if samples
    are in columns. `quantity` is the header of the values, if they have one.
    """

    bands: Bands
    values: Floats
    columns: Columns
    decimal_marks: set[str]
    ragged: list[int] = field(default_factory=list)
    ids: list[str] | None = None
    quantity: str = ""
    warnings: list[Reason] = field(default_factory=list)

    def merge_blocks(self, later_blocks: Iterator[Block]) -> Iterator[Floats]:
        """Yield the values of all blocks, appending the later blocks' other cells to this one."""
        yield self.values
        count = len(self.values)
        for block in later_blocks:
            self.ragged += [count + row for row in block.ragged]
            for name, cells in block.columns.items():
                self.columns[name] += cells
            count += len(block.values)
            yield block.values

    def to_spectra(self, options: ReadOptions) -> Spectra:
        file_signal = self.bands.signal or self._infer_signal(options.signal)
        for option, file_value in (("signal", file_signal), ("axis_unit", self.bands.unit)):
            if file_value and (declared := getattr(options, option)) not in (None, file_value):
                raise InputError(
                    f"{option}_conflict",
                    f"The file states {file_value}, but {option} is {declared}. Omit {option}.",
                )
        if (signal := file_signal or options.signal) is None:
            raise InputError(
                "signal_required",
                "The table does not say what its values are. Set `signal` to `reflectance`, "
                "`reflectance_percent` or `absorbance`.",
            )
        unit = self.bands.unit or options.axis_unit
        return Spectra.from_arrays(
            self.values, self.bands.positions, signal, unit, options.joins or ()
        )

    def _infer_signal(self, declared_signal: Signal | None) -> Signal | None:
        """Infer the signal from `quantity`. Only a percent sign fixes a reflectance's scale."""
        if match_headers(TRANSMITTANCE_HEADER, [self.quantity]):
            raise make_unsupported_signal_error("transmittance")
        header_signal = parse_signal(self.quantity)
        return (
            None
            if header_signal == "reflectance" and declared_signal != "absorbance"
            else header_signal
        )


def apply_axis_unit(bands: Bands, header: str) -> Bands:
    return replace(bands, unit=bands.unit or parse_axis_unit(header))


def detect_row_decimal_marks(sheet: Sheet, values: str) -> set[str]:
    return detect_decimal_marks(sheet.split_cells(values[:200])[:-1])


def find_value_column(headers: tuple[str, ...], declared_signal: Signal | None) -> int | None:
    """Choose the spectrum among one scan's columns, such as counts and `Reflectance`."""
    candidates = [
        index for index, text in enumerate(headers) if not match_headers(AUXILIARY_HEADER, [text])
    ]
    if len(candidates) == 1:
        header = headers[candidates[0]]
        if parse_signal(header) or (len(headers) > 1 and match_headers(QUANTITY_HEADER, [header])):
            return candidates[0]
    # A, B and C, or R, S and T, are samples.
    signals = {
        index: parse_signal(label)
        for index, label in enumerate(headers)
        if len(label) > 1 and parse_signal(label)
    }
    if len(signals) > 1:  # Beside `Reflectance`, `Ref` is the white reference.
        signals = {
            index: signal for index, signal in signals.items() if headers[index].lower() != "ref"
        }
    if not signals or len(set(signals.values())) < len(signals):
        return None
    family = (declared_signal or "reflectance").partition("_")[0]
    return max(
        signals,
        key=lambda index: (signals[index] == declared_signal, family in str(signals[index])),
    )
