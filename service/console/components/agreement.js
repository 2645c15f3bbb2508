/** @file Agreement with laboratory values, as shown for tests, replays and monitoring. */

import { h } from "../lib/dom.js";
import { formatCount, formatNumber, humanizeName } from "../lib/format.js";
import { renderField, renderSelect } from "./forms.js";
import { createColumn, renderTable } from "./table.js";
import { renderBadge, renderNote, renderTabLink } from "./widgets.js";

const RESULT_STYLES = { passed: "good", failed: "poor", inconclusive: "moderate" };
const MAX_LISTED_IDS = 30;
const CHECKS = {
  bias: ["Bias", (limit) => `±${formatNumber(limit)}`],
  sep: ["SEP", formatNumber],
  slope: ["Slope", (limit) => `1 ± ${formatNumber(limit)}`],
};
const EXCLUSION_LABELS = {
  check_soil: "as check soils",
  calibrated_on: "as calibrated on",
  repeat_scan: "as further scans of one soil",
  above_limit: "as above the laboratory’s limit",
  implausible: "as far outside the calibration’s values",
  no_value: "as given no value",
};

export const renderTestResultBadge = ({ result, voided }) =>
  voided ? renderBadge("voided") : renderBadge(RESULT_STYLES[result], humanizeName(result));

function renderCheckBadge({ passed, material }) {
  if (passed === null) return "–";
  if (passed) return renderBadge("good", "Within");
  return material ? renderBadge("poor", "Failed") : renderBadge("moderate", "Slight");
}

const formatCheckLimit = ([name, { limit }]) => limit !== null && CHECKS[name][1](limit);

export const renderChecksTable = (checks) =>
  renderTable(
    [
      createColumn("Check", null, ([name]) => CHECKS[name][0]),
      createColumn("Value", null, ([, { value }]) => formatNumber(value), "number"),
      createColumn("Limit", null, formatCheckLimit, "number"),
      createColumn("Result", null, ([, check]) => renderCheckBadge(check)),
    ],
    Object.entries(checks),
  );

export const formatIdList = (ids, total = ids.length) =>
  ids.slice(0, MAX_LISTED_IDS).join(", ") +
  (total > Math.min(ids.length, MAX_LISTED_IDS)
    ? ` and ${formatCount(total - Math.min(ids.length, MAX_LISTED_IDS))} more`
    : "");

export const renderExclusions = (exclusions) =>
  Object.entries(exclusions).map(([cause, { count: total, ids }]) =>
    h(
      "p.warning-text",
      `Left out ${EXCLUSION_LABELS[cause]} (${formatCount(total)}): ${formatIdList(ids, total)}.`,
    ),
  );

export const renderVersionField = ({ versions }, selected, label = "Version", name = "version") =>
  renderField(label, renderSelect(name, versions.toReversed(), selected));

export const renderNoVersionNote = () => renderNote("This model has no version yet.");

export const renderBackToModelLink = (model, tab) =>
  renderTabLink(model, tab, `Back to ${model}`, ".button");
