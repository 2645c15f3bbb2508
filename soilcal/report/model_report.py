"""The report of a model version, as one self-contained HTML page."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from soilcal.model.description import (
    Description,
    Diagnostics,
    HeldOutSample,
    TargetDescription,
    TargetDiagnostics,
    collect_member_notes,
)
from soilcal.report.absorptions import CONSTITUENT_COLORS, Absorption, find_absorptions
from soilcal.report.charts import GuideLine, Heatmap, Plot, Series, Strip
from soilcal.report.diagnostic_charts import (
    append_unit,
    iterate_member_charts,
    make_band_plot,
    make_band_series,
    make_band_strip,
)
from soilcal.report.svg import render_chart
from soilcal.report.templating import STYLE, render_template

SIGNAL_LABELS = {
    "reflectance": "Reflectance (fraction)",
    "reflectance_percent": "Reflectance (%)",
    "absorbance": "Absorbance (log₁₀ 1/R)",
}


@dataclass(frozen=True)
class TargetSection:
    """The data and charts of one target's section of the report."""

    name: str
    version: Description
    diagnostics: Diagnostics

    @property
    def target(self) -> TargetDescription:
        return self.version.targets[self.name]

    @property
    def target_diagnostics(self) -> TargetDiagnostics:
        return self.diagnostics.targets[self.name]

    @property
    def absorptions(self) -> list[Absorption]:
        return find_absorptions(*self.version.axis_range, self.version.axis_unit)

    @property
    def target_notes(self) -> list[str]:
        """The target's notes, without those that are shown with an ensemble member."""
        member_notes = collect_member_notes(self.target_diagnostics.members)
        return [note for note in self.target.notes if note not in member_notes]

    @property
    def member_indices_by_weight(self) -> list[int]:
        members = self.target.members
        return sorted(range(len(members)), key=lambda index: -members[index].weight)

    def make_validation_charts(self) -> Iterator[Plot]:
        if self.version.includes_samples:
            yield from self._make_sample_charts()
        if resamples := self.target.validation.resamples:
            yield Plot(
                title=f"R² over {resamples.count:,} resamples",
                note=f"Nine in ten lie between {resamples.r2.p05:.2f} and {resamples.r2.p95:.2f}.",
                x_label="R²",
                y_label="Resamples",
                series=[Series(kind="bars", x=resamples.r2_edges, y=list(resamples.r2_counts))],
                guides=[GuideLine(axis="x", at=resamples.r2.median, label="median")],
            )

    def _make_sample_charts(self) -> Iterator[Plot]:
        target, samples = self.target, self.target_diagnostics.held_out
        scheme = target.validation.scheme
        yield self._make_agreement_plot("Observed against predicted", samples, scheme)
        errors = Series(
            kind="points",
            x=[sample.predicted for sample in samples],
            y=[sample.predicted - sample.observed for sample in samples],
            names=[sample.id for sample in samples],
        )
        yield Plot(
            title="Residuals",
            note="A funnel or a bend shows where the model is weaker.",
            x_label=self._format_axis_label("Predicted"),
            y_label=append_unit("Predicted − observed", target.unit),
            series=[errors],
            guides=[GuideLine(at=0)],
        )
        if (random_samples := self.target_diagnostics.random_held_out) and target.random_validation:
            scheme = target.random_validation.scheme
            yield self._make_agreement_plot("In cross-validation", random_samples, scheme)

    def make_band_charts(self) -> Iterator[Plot]:
        unit, windows = self.version.axis_unit, self.absorptions
        mean = make_band_series(self.diagnostics.positions, self.diagnostics.mean_spectrum)
        mean.tone = "gray"
        plot = make_band_plot("The mean spectrum", SIGNAL_LABELS[self.version.signal], unit, mean)
        if selected := bool(self.target_diagnostics.band_frequency):
            plot.series.append(self._make_selected_band_series())
        strip = make_band_strip("Bands that the model reads", self.target.bands, selected)
        plot.strips.append(strip)
        for constituent, color in CONSTITUENT_COLORS.items():
            if spans := [(start, end) for name, _, start, end in windows if name == constituent]:
                plot.strips.append(Strip(label=constituent, spans=spans, tone=color))
        plot.note = "A band near a known absorption is a hint of the cause, and no proof."
        yield plot
        if not (frequency := self.target_diagnostics.band_frequency):
            return
        percentages = Series(
            kind="stems",
            x=[position for position, _ in frequency],
            y=[100 * fraction for _, fraction in frequency],
        )
        # An invisible line gives this plot the same x range as the previous one.
        extent = Series(x=list(self.version.axis_range), y=[None, None])
        title = "How often each band was selected"
        yield make_band_plot(title, "Splits (%)", unit, percentages, extent)

    def make_member_charts(self, index: int) -> Iterator[Plot | Heatmap]:
        transformed = self.target.members[index].recipe.get("transform")
        unit = "on the fit's scale" if transformed else self.target.unit
        return iterate_member_charts(self.target_diagnostics.members[index], unit)

    def _make_selected_band_series(self) -> Series:
        bands, positions = self.target.bands, self.diagnostics.positions
        heights = np.interp(bands, positions, np.array(self.diagnostics.mean_spectrum, float))
        y = [None if np.isnan(height) else height for height in heights]
        return Series(kind="points", x=bands, y=y, names=[f"{band:g}" for band in bands])

    def _format_axis_label(self, kind: str) -> str:
        return append_unit(f"{kind} {self.name}", self.target.unit)

    def _make_agreement_plot(self, title: str, samples: list[HeldOutSample], scheme: str) -> Plot:
        points = Series(
            kind="points",
            x=[sample.predicted for sample in samples],
            y=[sample.observed for sample in samples],
            names=[sample.id for sample in samples],
        )
        return Plot(
            title=title,
            note=f"{len(samples):,} held-out samples; {scheme}. The dashed line is 1:1.",
            x_label=self._format_axis_label("Predicted"),
            y_label=self._format_axis_label("Observed"),
            series=[points],
            diagonal=True,
        )


def render_model_report(
    title: str, version: Description, diagnostics: Diagnostics, lineage: Mapping[str, Any]
) -> str:
    """Render the HTML report. `lineage` has its header lines; those with value None are omitted."""
    return render_template(
        "report.html",
        title=title,
        version=version,
        lineage=lineage,
        sections=[TargetSection(name, version, diagnostics) for name in version.targets],
        draw=render_chart,
        style=Markup(STYLE),
    )
