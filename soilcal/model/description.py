"""The metadata of a calibration: its description, its diagnostics, and comparison results."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field, computed_field

from soilcal.core.agreement import Agreement
from soilcal.core.grid import AxisUnit
from soilcal.core.metrics import Metrics, Resamples
from soilcal.core.spectra import Signal
from soilcal.core.verdict import MIN_EVIDENCE_SAMPLES, Evidence, Verdict, is_worse, make_verdict
from soilcal.methods.method import Findings
from soilcal.model.lineage import Adaptation


class Scores(Metrics):
    """Metrics in the property's own units."""

    scheme: str
    calibration_samples: int | None = Field(
        None, description="The training size, if there is one split."
    )
    calibration_groups: int | None = None
    validation_groups: int | None = None
    transformed: Metrics | None = Field(None, description="Metrics on the transformed scale.")
    resamples: Resamples | None = None


class ListedSample(BaseModel):
    id: str
    reason: str


class SuspectValue(BaseModel):
    id: str
    observed: float
    predicted: float


class MemberDescription(BaseModel):
    weight: float
    recipe: dict[str, Any]
    chosen: dict[str, int | float | str]
    bands: int


class Coverage(BaseModel):
    """The observed coverage of intervals on held-out samples that did not determine their width."""

    nominal: float
    observed: float
    mean_width: float


class Voiding(BaseModel):
    """The reason for which a test was excluded from the verdict, and who excluded it when."""

    reason: str
    client: str | None = Field(description="The client that voided the test; null in Python.")
    created_at: AwareDatetime


class VoidedTest(Agreement):
    voided: Voiding


def _make_evidence(label: str, test: Agreement) -> Evidence:
    passed = test.passed if test.conclusive else None
    return Evidence(label, test.samples, test.r2, test.rpd, passed)


class TargetDescription(BaseModel):
    unit: str | None
    method: str | None = Field(description="The laboratory's reference method.")
    samples: int
    range: tuple[float, float]
    grouped_by: str | None = Field(None, description="The column whose groups no split divides.")
    validation: Scores = Field(description="Scores on samples excluded from fitting and tuning.")
    random_validation: Scores | None = Field(
        description="Random k-fold scores, if not `validation`."
    )
    known_site_validation: Scores | None = Field(
        None, description="Scores for new samples of known sites, if `validation` holds out sites."
    )
    tuning: Scores | None = Field(description="Optimistic scores, on the splits used for tuning.")
    bands: list[float] = Field(description="The positions of the bands that the regressors read.")
    members: list[MemberDescription]
    highest_coverage: float = Field(description="The highest interval coverage that is supported.")
    intervals: list[Coverage]
    left_out: list[ListedSample] = Field(description="Excluded outliers and unusable spectra.")
    suspect_values: list[SuspectValue] = Field(description="Likely laboratory errors.")
    notes: list[str]
    tests: dict[str, Agreement] = Field({}, description="Tests on independent samples, by label.")
    voided_tests: dict[str, VoidedTest] = Field({}, description="Excluded from the verdict.")
    inherited_tests: dict[str, Agreement] = Field(
        {}, description="Ancestors' tests, which affect the verdict until this version passes one."
    )

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        scores = self.random_validation or self.validation
        sample_count = scores.validation_groups or scores.samples
        random_evidence = Evidence(scores.scheme, sample_count, scores.r2, scores.rpd)
        evidence = list(self._iterate_test_evidence())
        if self.random_validation:
            scores = self.validation
            evidence.insert(0, Evidence(scores.scheme, scores.samples, scores.r2, scores.rpd))
        return make_verdict(random_evidence, evidence)

    @property
    def is_refuted(self) -> bool:
        """Whether an effective test found the predictions no better than the mean."""
        return any(
            evidence.samples >= MIN_EVIDENCE_SAMPLES and evidence.category == "no_better_than_mean"
            for evidence in self._iterate_test_evidence()
        )

    @property
    def effective_inherited_tests(self) -> dict[str, Agreement]:
        return {} if any(test.passed for test in self.tests.values()) else self.inherited_tests

    def void_test(self, label: str, voiding: Voiding) -> None:
        self.voided_tests[label] = VoidedTest(**dict(self.tests.pop(label)), voided=voiding)

    def _iterate_test_evidence(self) -> Iterator[Evidence]:
        for label, test in self.tests.items():
            yield _make_evidence(label, test)
        for label, test in self.effective_inherited_tests.items():
            # An ancestor's pass can lower the verdict, but does not validate this version.
            evidence = _make_evidence(label, test)
            yield evidence._replace(passed=None) if test.passed else evidence


class Description(BaseModel):
    recipe: str | dict[str, Any] = Field(description="The recipe as requested.")
    validation: dict[str, Any]
    group_by: str | None
    instrument: str | None = Field(None, description="The instrument of the training scans.")
    lineage: list[str] = Field([], description="The dataset's derivation steps, oldest first.")
    adaptation: Adaptation | None = Field(None, description="Set for an adapted version.")
    seed: int
    signal: Signal
    axis_unit: AxisUnit
    axis_range: tuple[float, float]
    libraries: dict[str, str] = Field(description="The package versions that fitted the model.")
    targets: dict[str, TargetDescription]
    includes_samples: bool = Field(
        True, description="False after an export without sample ids and per-sample diagnostics."
    )

    def inherit_tests(self, parent: Description) -> None:
        """Set each target's `inherited_tests` to the tests of `parent` that apply to it.

        All apply, with one exception. An adaptation without pairs is validated on local laboratory
        values. If `parent` rates as low on those as in a test, that validation supersedes the test.
        """
        assert self.adaptation
        ancestor = self.adaptation.parent
        for name, target in self.targets.items():
            parent_target, before = parent.targets[name], self.adaptation.targets[name].before
            tests = parent_target.effective_inherited_tests | {
                f"{label} of {ancestor.model}, version {ancestor.version}": test
                for label, test in parent_target.tests.items()
                if test.samples >= MIN_EVIDENCE_SAMPLES
            }
            if before and not self.adaptation.pairs:
                category = Evidence("local samples", before.samples, before.r2, before.rpd).category
                tests = {
                    label: test
                    for label, test in tests.items()
                    if is_worse(_make_evidence(label, test).category, category)
                }
            target.inherited_tests = tests

    def get_refutations(self) -> dict[str, str]:
        """Return the verdict's message for each target that `is_refuted`."""
        return {
            name: target.verdict.message
            for name, target in self.targets.items()
            if (target.tests or target.inherited_tests) and target.is_refuted
        }

    def remove_sample_details(self) -> None:
        """Clear the fields that can hold a sample's id or laboratory value."""
        self.lineage = []
        for target in self.targets.values():
            target.suspect_values, target.left_out = [], []


class HeldOutSample(BaseModel):
    id: str
    observed: float
    predicted: float
    fold: int | None


class Equation(BaseModel):
    """A linear model: preprocessed values at `bands` @ `coefficients` + `intercept`.

    The result is on the transformed scale.
    """

    bands: list[float]
    coefficients: list[float]
    intercept: float


class MemberDiagnostics(BaseModel):
    axis_unit: AxisUnit = Field(description="The unit of this member's band positions.")
    selection: Findings | None
    regression: Findings
    equation: Equation | None


def collect_member_notes(members: Iterable[Any]) -> list[str]:
    """Return the notes of each ensemble member's `selection` and `regression` diagnostics."""
    results = (result for member in members for result in (member.selection, member.regression))
    return [note for result in results if result for note in result.notes]


class TargetDiagnostics(BaseModel):
    held_out: list[HeldOutSample]
    random_held_out: list[HeldOutSample] | None = Field(
        description="Random k-fold predictions, if `held_out` is from another scheme."
    )
    band_frequency: list[tuple[float, float]] = Field(
        description="Each selected band's position, and the fraction of splits that selected it."
    )
    members: list[MemberDiagnostics]


class Diagnostics(BaseModel):
    positions: list[float]
    mean_spectrum: list[float | None]
    targets: dict[str, TargetDiagnostics]


class Failure(BaseModel):
    code: str
    detail: str


class LeaderboardRow(BaseModel):
    row: int
    target: str
    recipe: str | dict[str, Any]
    scheme: dict[str, Any]
    preprocess: str
    select: str | None
    regress: str
    rank: int | None = Field(None, description="RMSE rank within the same target and scheme.")
    validation: Scores | None = None
    tuning: Scores | None = None
    rmse_interval: tuple[float, float] | None = Field(None, description="95% bootstrap interval.")
    r2_interval: tuple[float, float] | None = None
    tied_with_best: bool | None = Field(None, description="Result of a paired 95% bootstrap test.")
    bands: int | None = None
    seconds: float | None = Field(None, description="Total task time, with band selection.")
    error: Failure | None = None


class Leaderboard(BaseModel):
    rows: list[LeaderboardRow]
