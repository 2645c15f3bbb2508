"""A linear chart axis with round tick values."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

MARGIN = 0.04
TICK_COUNT = 5


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    flipped: bool
    is_integer: bool

    @classmethod
    def from_values(cls, values: Iterable[float], flipped: bool = False) -> Self:
        numbers = list(values) or [0.0]
        low, high = min(numbers), max(numbers)
        is_constant = math.isclose(low, high, abs_tol=1e-30)
        margin = max(abs(high) / 10, 1) if is_constant else MARGIN * (high - low)
        is_integer = all(value == round(value) for value in numbers)
        return cls(low - margin, high + margin, flipped, is_integer)

    def __call__(self, value: float) -> float:
        """Return the position of `value` as a percentage of the axis length."""
        fraction = (value - self.low) / (self.high - self.low)
        return round(100 * (1 - fraction if self.flipped else fraction), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        min_step = (self.high - self.low) / (TICK_COUNT + 1)
        power = 10.0 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
        step = max(step, 1) if self.is_integer else step
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        values = (multiple * step for multiple in multiples)
        return [(self(value), f"{value:.8g}".replace("-", "−")) for value in values]
