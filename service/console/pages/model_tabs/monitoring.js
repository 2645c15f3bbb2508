/** @file The Monitoring tab: a version's agreement with later laboratory values. */

import {
  renderChecksTable, renderExclusions, renderNoVersionNote, renderTestResultBadge,
  renderVersionField,
} from "../../components/agreement.js";
import { renderChart } from "../../components/charts.js";
import { renderFieldGrid } from "../../components/forms.js";
import { parseResultFilter, renderResultFilterFields } from "../../components/result_filters.js";
import {
  renderActions, renderAsync, renderButton, renderCard, renderNote, renderTabLink, renderTiles,
} from "../../components/widgets.js";
import { addQuery, encodePath, getJson } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { appendUnit, formatCount, formatNumber, formatPercent } from "../../lib/format.js";

const X_LABEL = "Sample, in order of prediction";
const PAGE_SIZE = 300;

function renderControlChart({ points, unit, control_limits: { warning, action } }) {
  const buildSeries = (seriesPoints, style) => ({
    kind: "points",
    x: seriesPoints.map((point) => point.x),
    y: seriesPoints.map((point) => point.error),
    names: seriesPoints.map((point) => point.id),
    ...style,
  });
  const exceedsActionLimit = (point) => Math.abs(point.error) > action;
  return renderChart({
    title: "Errors",
    note: "The warning and action limits are two and three times the validation RMSE.",
    x_label: X_LABEL,
    y_label: appendUnit("Predicted − observed", unit),
    series: [
      buildSeries(points.filter((point) => !exceedsActionLimit(point))),
      buildSeries(points.filter(exceedsActionLimit), { tone: "orange" }),
    ],
    guides: [
      { at: 0 },
      { at: warning, label: "warning" },
      { at: action, label: "action" },
      { at: -warning },
      { at: -action },
    ],
  });
}

function renderCoverageChart({ points, coverage }) {
  let [intervalCount, coveredCount] = [0, 0];
  const percentages = points.map(({ lower, upper, observed }) => {
    if (lower === null || upper === null) return null;
    if (lower <= observed && observed <= upper) coveredCount++;
    return (100 * coveredCount) / ++intervalCount;
  });
  return renderChart({
    title: "Coverage so far",
    x_label: X_LABEL,
    y_label: "Within their interval (%)",
    series: [{ x: points.map((point) => point.x), y: percentages }],
    guides: [{ at: 100 * coverage.nominal, label: "asked for" }],
  });
}

function renderAgreement([name, target], offset) {
  const { metrics, coverage, samples } = target;
  const firstPosition = samples - offset - target.points.length + 1;
  const points = target.points.map((point, index) => ({ ...point, x: firstPosition + index }));
  const targetPage = { ...target, points };
  return [
    h("h3", appendUnit(name, target.unit), " ", renderTestResultBadge(target)),
    renderNote(target.message),
    metrics && [
      renderTiles([
        ["Samples", formatCount(samples)],
        ["RMSE", formatNumber(metrics.rmse)],
        ["In validation", formatNumber(target.validation_rmse)],
        [
          "Coverage",
          coverage
            ? [
                formatPercent(coverage.observed),
                " ",
                h("small", `of ${formatPercent(coverage.nominal)} asked`),
              ]
            : "–",
        ],
      ]),
      renderChecksTable(target.checks),
    ],
    renderExclusions(target.left_out),
    points.length > 0 &&
      h("div.charts", renderControlChart(targetPage), coverage && renderCoverageChart(targetPage)),
  ];
}

export default async function renderMonitoringTab(model) {
  if (!model.versions.length) return renderNoVersionNote();
  const defaultVersion = model.aliases.champion ?? model.versions.at(-1);
  const filterForm = h(
    "form",
    { onchange: () => showPage(), onsubmit: (event) => event.preventDefault() },
    renderFieldGrid(renderVersionField(model, defaultVersion)),
    await renderResultFilterFields(model),
  );
  async function renderTargets(offset = 0) {
    const data = new FormData(filterForm);
    const route = encodePath`models/${model.name}/versions/${data.get("version")}/monitoring`;
    const page = { start: "newest", limit: PAGE_SIZE, offset };
    const { targets } = await getJson(addQuery(route, { ...parseResultFilter(data), ...page }));
    const targetsWithValues = Object.entries(targets).filter(
      ([, target]) => target.samples || Object.keys(target.left_out).length,
    );
    const addValuesLink = renderTabLink(model.name, "laboratory", "Add values");
    if (!targetsWithValues.length)
      return renderNote("None of these predictions has a laboratory value yet. ", addValuesLink);
    const maxSampleCount = Math.max(...targetsWithValues.map(([, target]) => target.samples));
    const renderPageButton = (text, targetOffset) =>
      targetOffset >= 0 &&
      targetOffset < maxSampleCount &&
      renderButton(text, () => showPage(targetOffset));
    return [
      targetsWithValues.map((entry) => renderAgreement(entry, offset)),
      renderActions(
        renderPageButton("Chart earlier samples", offset + PAGE_SIZE),
        renderPageButton("Chart later samples", offset - PAGE_SIZE),
      ),
    ];
  }
  const content = renderAsync(renderTargets);
  const showPage = (offset) => content.render(() => renderTargets(offset));
  return renderCard("Agreement with the laboratory", filterForm, content);
}
