"""Cubist's rule committees: fitted by its C code and parsed into arrays."""

import re
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import sparse

from soilcal.core.band_map import BandMap
from soilcal.core.numerics.arrays import Float32Array, Floats, Ints, Mask, kernel
from soilcal.core.serialization import SerializableRecord
from soilcal.methods.regression.cubist.child_process import run_cubist

if TYPE_CHECKING:
    from soilcal.core.numerics.onnx_graph import Tensor

KEY_VALUE_PATTERN = re.compile(r'(\w+)="([^"]*)"')


class CubistRules(SerializableRecord, record="CubistRules"):
    """Rules as flat arrays. Each `_starts` array holds CSR-style offsets into the next level."""

    inputs: int
    default: float
    committee_starts: Ints
    condition_starts: Ints
    condition_bands: Ints
    cuts: Float32Array
    above: Mask
    term_starts: Ints
    term_bands: Ints
    coefficients: Floats
    intercepts: Floats
    lowest: Floats
    highest: Floats

    def check(self) -> None:
        rules = (self.intercepts, self.lowest, self.highest)
        bands = np.concatenate([self.condition_bands, self.term_bands])
        if not (
            _are_valid_offsets(self.committee_starts, *rules)
            and _are_valid_offsets(
                self.condition_starts, self.condition_bands, self.cuts, self.above
            )
            and _are_valid_offsets(self.term_starts, self.term_bands, self.coefficients)
            and len(self.condition_starts) == len(self.term_starts) == len(self.intercepts) + 1
            and ((bands >= 0) & (bands < self.inputs)).all()
            and np.isfinite(np.concatenate([*rules, self.coefficients, [self.default]])).all()
        ):
            raise ValueError("the rule arrays are inconsistent")

    @classmethod
    def parse(cls, text: str, inputs: int) -> Self:
        """Parse a Cubist model file whose columns are named `var0`, `var1` and so on."""
        lines = [KEY_VALUE_PATTERN.findall(line) for line in text.splitlines() if line]
        header = dict(lines[1])
        committee_starts, condition_starts, term_starts = [0], [0], [0]
        ranges, intercepts = [], []
        conditions: list[dict[str, str]] = []
        terms: list[tuple[str, str]] = []
        for pairs in lines[2:]:
            key, value = pairs[0]
            if key == "rules":
                committee_starts.append(committee_starts[-1] + int(value))
            elif key == "conds":
                condition_starts.append(condition_starts[-1] + int(value))
                ranges.append([float(dict(pairs)[end]) for end in ("loval", "hival")])
            elif key == "type":
                conditions.append(dict(pairs))
            elif key == "coeff":
                intercepts.append(float(value))
                terms += pairs[1:]
                term_starts.append(len(terms) // 2)
        low, high = np.array(ranges).T
        margin = float(header["extrap"]) * (high - low)
        return cls(
            inputs=inputs,
            default=float(header["globalmean"]),
            committee_starts=np.array(committee_starts),
            condition_starts=np.array(condition_starts),
            condition_bands=np.array(
                [int(condition["att"][3:]) for condition in conditions], np.int64
            ),
            cuts=np.array([float(condition["cut"]) for condition in conditions], np.float32),
            above=np.array([condition["result"] == ">" for condition in conditions], bool),
            term_starts=np.array(term_starts),
            term_bands=np.array([int(name[3:]) for _, name in terms[::2]], np.int64),
            coefficients=np.array([float(value) for _, value in terms[1::2]]),
            intercepts=np.array(intercepts),
            lowest=extend_limit(low, -margin),
            highest=extend_limit(high, margin),
        )

    @classmethod
    def fit(
        cls, x: Float32Array, y: Floats, committees: int, rules: int, extrapolation: float
    ) -> Self:
        """Fit rules through the C entry point, avoiding the estimator's pandas overhead."""
        import polars as pl

        columns = "".join(f"var{band}: continuous.\n" for band in range(x.shape[1]))
        # Cubist returns NaN for a single row, so duplicate it.
        table = np.column_stack([y.astype(np.float32), x]).repeat(1 + (len(y) == 1), axis=0)
        arguments = {
            "namesv_": f"outcome.\noutcome: continuous.\n{columns}".encode(),
            "datav_": pl.from_numpy(table, orient="row").write_csv(include_header=False).encode(),
            "unbiased_": False,
            "compositev_": b"no",
            "neighbors_": 0,
            "committees_": committees,
            "sample_": 0.0,
            "seed_": 0,
            "rules_": rules,
            "extrapolation_": extrapolation,
            "cv_": 0,
            "modelv_": b"1",
            "outputv_": b"1",
        }
        model, report = run_cubist(arguments, *x.shape)
        if b"***" in report:
            raise RuntimeError(f"Cubist failed: {report.decode()[-300:]}")
        return cls.parse(model.decode(), x.shape[1])

    @property
    def committees(self) -> int:
        return len(self.committee_starts) - 1

    def predict_prefixes(self, x: Float32Array) -> Floats:
        """Predict with the first 1, 2, ... committees. Returns shape (rows, committees)."""
        if x.shape[1] != self.inputs:
            raise ValueError(f"expected {self.inputs} bands, got {x.shape[1]}")
        return _predict_prefixes(
            x,
            self.default,
            self.committee_starts,
            (self.condition_starts, self.condition_bands, self.cuts, self.above),
            (self.term_starts, self.term_bands, self.coefficients),
            (self.intercepts, self.lowest, self.highest),
        )

    def predict(self, x: Float32Array) -> Floats:
        return self.predict_prefixes(x)[:, -1].copy()

    def to_onnx(self, x: Tensor) -> Tensor:
        """Add the ONNX form of `predict`. It evaluates all rules, and averages those that match."""
        x, rule_count = x.astype(np.float64), len(self.intercepts)
        terms = sparse.csr_array(
            (self.coefficients, self.term_bands, self.term_starts), (rule_count, self.inputs)
        )
        values = BandMap.from_matrix(terms.copy()).to_onnx(x) + self.intercepts
        values = np.clip(values, self.lowest, self.highest)
        is_violated = (x[:, self.condition_bands] > self.cuts) != self.above
        matches = _sum_ranges(is_violated.astype(np.float64), self.condition_starts) == 0
        totals = _sum_ranges(np.where(matches, values, 0.0), self.committee_starts)
        match_counts = _sum_ranges(matches.astype(np.float64), self.committee_starts)
        return np.where(match_counts > 0, totals / match_counts, self.default).mean(axis=1)


def _sum_ranges(values: Tensor, starts: Ints) -> Tensor:
    """Sum the columns of `values` between consecutive offsets in `starts`."""
    count = int(starts[-1])
    sums = BandMap(inputs=count, starts=starts, columns=np.arange(count), weights=np.ones(count))
    return sums.to_onnx(values)


def extend_limit(limit: Floats, margin: Floats) -> Floats:
    """Return `limit` + `margin`, clamped so that it does not cross zero."""
    extended = limit + margin
    return np.where((limit * margin <= 0) & (extended * margin > 0), 0.0, extended)


def _are_valid_offsets(starts: Ints, *arrays: np.ndarray) -> bool:
    return bool(
        starts.ndim == 1
        and len(starts) > 1
        and starts[0] == 0
        and (starts[1:] >= starts[:-1]).all()
        and all(array.shape == (starts[-1],) for array in arrays)
    )


@kernel
def _predict_prefixes(
    x: Float32Array,
    default: float,
    committee_starts: Ints,
    conditions: tuple[Ints, Ints, Float32Array, Mask],
    terms: tuple[Ints, Ints, Floats],
    rules: tuple[Floats, Floats, Floats],
) -> Floats:
    condition_starts, condition_bands, cuts, above = conditions
    term_starts, term_bands, coefficients = terms
    intercepts, lowest, highest = rules
    predicted = np.empty((len(x), len(committee_starts) - 1))
    for row in range(len(x)):
        cumulative = 0.0
        for committee in range(len(committee_starts) - 1):
            total, match_count = 0.0, 0
            for rule in range(committee_starts[committee], committee_starts[committee + 1]):
                for condition in range(condition_starts[rule], condition_starts[rule + 1]):
                    if (x[row, condition_bands[condition]] > cuts[condition]) != above[condition]:
                        break
                else:
                    value = intercepts[rule]
                    for term in range(term_starts[rule], term_starts[rule + 1]):
                        value += coefficients[term] * x[row, term_bands[term]]
                    total += min(max(value, lowest[rule]), highest[rule])
                    match_count += 1
            cumulative += total / match_count if match_count else default
            predicted[row, committee] = cumulative / (committee + 1)
    return predicted
