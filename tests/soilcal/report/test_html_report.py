import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.harness import simulated
from soilcal.methods.method import Curve, Findings, ScoreSurface
from soilcal.model.description import MemberDiagnostics
from soilcal.report.absorptions import find_absorptions
from soilcal.report.charts import Plot, Series
from soilcal.report.diagnostic_charts import iterate_member_charts, make_band_series
from soilcal.report.scale import Scale
from soilcal.report.svg import render_chart


def parse_circle_coordinates(html):
    return np.array(re.findall(r'<circle cx="([\d.]+)%" cy="([\d.]+)%"', html), float)


def test_report_is_a_self_contained_plot_of_held_out_samples(admin, dataset):
    recipe = {"select": {"method": "vip"}, "regress": {"method": "plsr"}}
    validation = {"method": "bootstrap", "repeats": 10}
    simulated.calibrate_model(admin, dataset, "printed", recipe=recipe, validation=validation)
    route = "/v1/models/printed/versions/champion"
    html = admin.request("GET", f"{route}/report").text

    held_out = admin.get(f"{route}/diagnostics")["targets"]["SOC"]["held_out"]
    values = np.array([(sample["predicted"], sample["observed"]) for sample in held_out])
    coordinates = parse_circle_coordinates(html.split("</figure>")[0]) * [1, -1] + [0, 100]
    assert np.corrcoef(coordinates.ravel(), values.ravel())[0, 1] > 0.99999
    for title in ("R² over 10 resamples", "How often each band", "Regression coefficients"):
        assert f"<figcaption>{title}" in html
    assert re.findall(r'<script|url\(|(?:src|href)="(?!data:)', html) == []


def test_large_plot_is_thinned_without_losing_its_outlier():
    x, y = np.random.default_rng(0).normal(size=(2, 20_000))
    y[123] = 9
    series = Series(kind="points", x=x.tolist(), y=y.tolist())
    html = render_chart(Plot(title="", x_label="", y_label="", series=[series]))
    assert len(html) < 150_000
    assert (parse_circle_coordinates(html)[:, 1] < 20).sum() == 1


def test_every_kind_of_diagnostic_is_charted():
    surface = ScoreSurface(
        title="Grid", x_label="a", y_label="b", z_label="Error",
        x=[1, 2, 3], y=[10, 20], z=[[5, 6], [7, 8], [4, 9]], chosen=(3, 10),
    )  # fmt: skip
    curve = Curve(title="Trace", x_label="Step", y_label="RMSECV", x=[1, 2], y=[3, 2], chosen=2)
    diagnostics = Findings(
        curves=[curve], surfaces=[surface], band_sets={"shared": [500], "own": []}
    )
    member = MemberDiagnostics(
        axis_unit="nm", selection=None, regression=diagnostics, equation=None
    )
    trace, grid, sets = map(render_chart, iterate_member_charts(member, "%"))
    assert "RMSECV (%)" in trace
    assert re.findall(r'class="(q\d) chosen" title="(.*?)"', grid) == [("q0", "4.00")]
    assert "Shared (1)" in sets
    assert "Own (0)" in sets


def test_averaged_local_model_marks_no_count_as_chosen(admin, dataset):
    recipe = {"regress": {"method": "local_plsr", "average": True}}
    simulated.calibrate_model(admin, dataset, "averaged", recipe=recipe)
    diagnostics = admin.get("/v1/models/averaged/versions/1/diagnostics")
    (member,) = diagnostics["targets"]["SOC"]["members"]
    assert member["regression"]["curves"][0]["chosen"] is None


def test_no_line_crosses_a_gap():
    bands = [*range(400, 450), *range(600, 650)]
    plot = Plot(title="", x_label="", y_label="", series=[make_band_series(bands, bands)])
    assert re.search(r'<path class="line blue" d="(.*?)"', render_chart(plot))[1].count("M") == 2


def test_absorptions_are_converted_to_the_axis_unit():
    (water,) = find_absorptions(5100, 5300, "cm-1")
    assert water.constituent == "Water"
    assert (water.start, water.end) == pytest.approx((1e7 / 1950, 1e7 / 1890))


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e100, 1e100), max_size=4))
def test_scale_contains_all_values(values):
    scale = Scale.from_values(values)
    assert 1 <= len(scale.ticks) <= 7
    assert all(0 <= position <= 100 for position in [*map(scale, values), *dict(scale.ticks)])
