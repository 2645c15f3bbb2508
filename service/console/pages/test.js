/** @file A test's page: one version against an independent dataset. */

import {
  renderBackToModelLink, renderChecksTable, renderExclusions, renderTestResultBadge,
} from "../components/agreement.js";
import { renderChart } from "../components/charts.js";
import { renderReasonField } from "../components/confirm_dialog.js";
import { renderForm } from "../components/forms.js";
import {
  openDialog, renderButton, renderCard, renderNote, renderPageHeader, renderTiles, renderWarnings,
} from "../components/widgets.js";
import { encodePath, getJson, sendPost } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { appendUnit, formatCount, formatNumber, formatPercent, formatTime } from "../lib/format.js";

const renderScatterPlot = ({ points, unit }) =>
  renderChart({
    title: "Laboratory against predicted",
    x_label: appendUnit("Predicted", unit),
    y_label: appendUnit("Laboratory", unit),
    diagonal: true,
    series: [
      {
        kind: "points",
        x: points.map((point) => point.predicted),
        y: points.map((point) => point.observed),
        names: points.map((point) => point.id),
      },
    ],
  });

const renderPropertyCard = ([name, target]) =>
  renderCard(
    [appendUnit(name, target.unit), " ", renderTestResultBadge(target)],
    renderNote(target.message),
    renderTiles([
      ["Samples", formatCount(target.samples)],
      ["RMSE", formatNumber(target.rmse)],
      ["In validation", formatNumber(target.validation_rmse)],
      ["Within 90% intervals", formatPercent(target.coverage)],
    ]),
    h(
      "div.charts",
      h("div", renderChecksTable(target.checks)),
      target.samples > 0 && renderScatterPlot(target),
    ),
    renderExclusions(target.left_out),
  );

function openVoidDialog(id) {
  async function voidTest(data, { refresh }) {
    await sendPost(encodePath`tests/${id}/void`, { reason: data.get("reason") });
    refresh();
  }
  openDialog(
    "Void this test?",
    renderNote(
      "It stays listed, and no longer counts for verdicts or policies. This cannot be undone.",
    ),
    renderForm("Void the test", voidTest, renderReasonField(true)),
  );
}

const formatVoiding = ({ client, created_at, reason }) =>
  `Voided by ${client}, ${formatTime(created_at)}: ${reason}`;

export default async function renderTestPage([id]) {
  const test = await getJson(encodePath`tests/${id}`);
  const untestedMessage = `The dataset has no values of ${test.untested.join(", ")}: not tested.`;
  const failedFirst = Object.entries(test.targets).toSorted(([, a], [, b]) => a.passed - b.passed);
  return [
    renderPageHeader(
      [`Test of ${test.model}, version ${test.version} `, renderTestResultBadge(test)],
      `On ${test.dataset_name}, by ${test.client}, ${formatTime(test.created_at)}`,
      renderBackToModelLink(test.model, "tests"),
      !test.voided && renderButton("Void", () => openVoidDialog(id), ".danger"),
    ),
    test.voided && renderWarnings([{ message: formatVoiding(test.voided) }]),
    test.untested.length > 0 && renderWarnings([{ message: untestedMessage }]),
    failedFirst.map(renderPropertyCard),
  ];
}
