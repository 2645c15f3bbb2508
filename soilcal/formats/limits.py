"""Size limits of one upload."""

from dataclasses import dataclass

from soilcal.core.errors import LimitError


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 2 * 1024**3
    spectra: int = 250_000
    bands: int = 10_000
    values: int = 400_000_000
    files: int = 20_000

    def check(self, **amounts: int) -> None:
        """Raise `LimitError` if any of `amounts` exceeds the limit of the same name."""
        for name, amount in amounts.items():
            if amount > (limit := getattr(self, name)):
                quantity = name.removeprefix("upload_")
                raise LimitError(
                    f"too_many_{quantity}",
                    f"The upload holds more than the limit of {limit:,} {quantity}. "
                    "Send less at a time, or raise the limit.",
                )


@dataclass
class UploadCounter:
    """Running totals over an upload's files, checked against `limits`."""

    limits: Limits
    spectra: int = 0
    values: int = 0

    def add_spectra(self, spectra: int, bands: int) -> None:
        self.spectra += spectra
        self.values += spectra * bands
        self.limits.check(bands=bands, spectra=self.spectra, values=self.values)
