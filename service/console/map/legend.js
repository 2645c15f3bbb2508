/** @file A map's colour scale, status markers and legend. */

import { h } from "../lib/dom.js";
import { formatCount, humanizeName } from "../lib/format.js";

export const INK_COLOR = "#22282b";
const NO_VALUE_COLOR = "#8f9597";
const CROSS_COLORS = { rejected: "#d55e00", invalid: "#5b6366" };

/**
 * Returns a function from a value to its colour.
 * @param {{lower: number | null, color: string}[]} classes The server's legend, in ascending order.
 */
export const createColorScale = (classes) => (value) =>
  (value != null && classes.findLast(({ lower }) => lower === null || value >= lower)?.color) ||
  NO_VALUE_COLOR;

/** Draws a marker whose shape shows the status, which leaves colour to show the value. */
export function drawMarker(context, status, [x, y], radius, color) {
  const size = Math.max(radius, 3.5);
  Object.assign(context, { fillStyle: color, strokeStyle: "#fff" }).beginPath();
  if (status in CROSS_COLORS) {
    for (const offset of [-size, size]) {
      context.moveTo(x - size, y - offset);
      context.lineTo(x + size, y + offset);
    }
    Object.assign(context, { lineWidth: 4 }).stroke();
    Object.assign(context, { lineWidth: 2, strokeStyle: CROSS_COLORS[status] }).stroke();
  } else if (status === "caution") {
    context.moveTo(x, y - 1.4 * size);
    for (const offset of [-size, size]) context.lineTo(x + 1.25 * offset, y + size);
    context.closePath();
    Object.assign(context, { lineWidth: 4 }).stroke();
    context.fill();
    Object.assign(context, { lineWidth: 1.25, strokeStyle: INK_COLOR }).stroke();
  } else if (status === "site") {
    context.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(context, { fillStyle: "#fff" }).fill();
    Object.assign(context, { lineWidth: 1.5, strokeStyle: INK_COLOR }).stroke();
  } else if (status === "class") context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
  else {
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.fill();
    // The outline keeps the marker visible on a raster of the same colour.
    Object.assign(context, { lineWidth: 0.5, strokeStyle: "#0005" }).stroke();
  }
}

function renderLegendEntry(status, color, text) {
  const swatch = h("canvas", { width: 36, height: 36 });
  const context = swatch.getContext("2d");
  context.scale(2, 2);
  drawMarker(context, status, [9, 9], status === "class" ? 9 : 5.5, color);
  return h("li", swatch, text);
}

function formatReasonCounts(readings) {
  const groups = Map.groupBy(
    readings.flatMap((reading) => reading.reasons),
    humanizeName,
  );
  return [...groups]
    .map(([reason, occurrences]) => `${reason.toLowerCase()} ${formatCount(occurrences.length)}`)
    .join(", ");
}

/** Renders the legend of the colour `classes` and of the markers. */
export function renderLegend(name, classes, readings, sites) {
  const readingsByStatus = Map.groupBy(readings, (reading) => reading.status);
  return [
    classes.length > 0 &&
      h(
        "ul.map-legend",
        { "aria-label": "Classes" },
        h("li", h("b", name)),
        classes.map(({ color, label }) => renderLegendEntry("class", color, label)),
      ),
    h(
      "ul.map-legend",
      { "aria-label": "Marks" },
      [...readingsByStatus].map(([status, statusReadings]) => {
        const text = `${status === "ok" ? "OK" : humanizeName(status)}: ${formatCount(statusReadings.length)}`;
        return renderLegendEntry(
          status,
          NO_VALUE_COLOR,
          status === "ok" ? text : `${text} (${formatReasonCounts(statusReadings)})`,
        );
      }),
      sites.length > 0 && renderLegendEntry("site", INK_COLOR, "Sampling sites"),
    ),
  ];
}
