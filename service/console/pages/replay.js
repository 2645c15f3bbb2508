/** @file A replay's page: two versions compared on the same samples. */

import {
  renderBackToModelLink, renderExclusions, renderTestResultBadge,
} from "../components/agreement.js";
import { renderDeleteButton } from "../components/confirm_dialog.js";
import { createColumn, renderTable } from "../components/table.js";
import {
  renderCard, renderDownloadButton, renderNote, renderPageHeader, renderWarnings,
} from "../components/widgets.js";
import { encodePath, getJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { appendUnit, formatCount, formatNumber, formatPercent, formatTime } from "../lib/format.js";

const SIDE_LABELS = { challenger: "Challenger, version", against: "Version" };
const METRICS = [
  ["RMSE", ({ agreement }) => formatNumber(agreement.rmse)],
  ["Bias", ({ agreement }) => formatNumber(agreement.checks.bias.value)],
  ["SEP", ({ agreement }) => formatNumber(agreement.checks.sep.value)],
  ["Slope", ({ agreement }) => formatNumber(agreement.checks.slope.value)],
  ["Within 90% intervals", ({ agreement }) => formatPercent(agreement.coverage)],
  ["As a test", ({ agreement }) => renderTestResultBadge(agreement)],
  ["Samples that are OK", ({ statuses }) => formatCount(statuses.ok ?? 0)],
  ["With caution", ({ statuses }) => formatCount(statuses.caution ?? 0)],
  [
    "Given no value",
    ({ statuses }) => formatCount((statuses.rejected ?? 0) + (statuses.invalid ?? 0)),
  ],
];

function renderPropertyCard([name, target], versionsBySide) {
  const sides = Object.entries(versionsBySide).filter(([side]) => target[side]);
  const columns = sides.map(([side, version]) =>
    createColumn(
      `${SIDE_LABELS[side]} ${version}`,
      null,
      ([, renderMetric]) => renderMetric(target[side]),
      "number",
    ),
  );
  return renderCard(
    appendUnit(name, target.unit),
    h("p", target.message),
    target.mean_change !== null &&
      renderNote(
        `On average, the challenger changes a result by ${formatNumber(target.mean_change)}.`,
      ),
    renderTable([createColumn("Figure", null, ([label]) => label), ...columns], METRICS),
    renderExclusions(target.left_out),
  );
}

export default async function renderReplayPage([id]) {
  const route = encodePath`replays/${id}`;
  const { model, version, against, samples, client, created_at, ...replay } = await getJson(route);
  const missingTargetsMessage = `The challenger does not predict ${replay.lacking.join(", ")}.`;
  return [
    renderPageHeader(
      `${model}: version ${version} against ${against}`,
      `${formatCount(samples)} stored samples, replayed by ${client}, ${formatTime(created_at)}`,
      renderDownloadButton("Download CSV", `${route}/results`),
      renderBackToModelLink(model, "challengers"),
      renderDeleteButton("this replay", route, `${encodePath`models/${model}`}?tab=challengers`),
    ),
    replay.lacking.length > 0 && renderWarnings([{ message: missingTargetsMessage }]),
    Object.entries(replay.targets).map((entry) =>
      renderPropertyCard(entry, { challenger: version, against }),
    ),
  ];
}
