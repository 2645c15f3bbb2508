/** @file Charts, which the server renders with the same code as the report. */

import { sendRequest } from "../lib/api.js";
import { parseHtml } from "../lib/dom.js";
import { AXIS_LABELS, SIGNAL_LABELS } from "../lib/format.js";
import { renderAsync } from "./widgets.js";

export async function fetchChart(spec) {
  const response = await sendRequest("charts", { method: "POST", body: { kind: "plot", ...spec } });
  return parseHtml(await response.text()).querySelector("figure");
}

export const renderChart = (spec) => renderAsync(() => fetchChart(spec));

/**
 * Builds a line plot over the spectral axis. Each of `lines` has one value per position, and `cuts`
 * are the indices that follow a gap.
 */
export function buildBandPlot({ positions, cuts, axis_unit }, lines, style = {}) {
  const gaps = new Set(cuts);
  const insertGaps = (values, getGapValue) =>
    values.flatMap((value, index) => (gaps.has(index) ? [getGapValue(value), value] : [value]));
  const x = insertGaps(positions, (position) => position);
  return {
    x_label: AXIS_LABELS[axis_unit],
    descending: axis_unit === "cm-1",
    series: lines.map((values) => ({ x, y: insertGaps(values, () => null), ...style })),
  };
}

export const buildSpectraPlot = (title, preview) => ({
  ...buildBandPlot(
    preview,
    preview.spectra.map((spectrum) => spectrum.values),
    { kind: "faint" },
  ),
  title,
  y_label: SIGNAL_LABELS[preview.signal] ?? "Preprocessed value",
  note: `${preview.spectra.length} spectra from across the dataset.`,
});
