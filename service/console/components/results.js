/** @file Table columns and summaries of prediction results. */

import { h, loadStylesheet } from "../lib/dom.js";
import { appendUnit, formatCount, formatNumber, humanizeName } from "../lib/format.js";
import { createColumn } from "./table.js";
import { renderBadge, renderInlineNote, renderNote, renderTiles } from "./widgets.js";

loadStylesheet("results");

/** Creates a column with a sample's id, status and reasons, which stay together at any width. */
export const createSampleColumn = (withInstrument) =>
  createColumn(
    "Sample",
    (result) => result.id,
    ({ id, status, instrument, check_soil, reasons }) => [
      h(
        "div",
        h("b", id),
        " ",
        renderBadge(status),
        withInstrument && [" ", renderInlineNote(instrument)],
      ),
      check_soil && h("div.note", "A check soil."),
      reasons.map((reason) => h("div.note", reason.message)),
    ],
    "sample",
  );

// Results stored before reporting rules existed have only the unrounded number.
const formatReported = (reportedText, rawValue) => reportedText ?? formatNumber(rawValue);

/** Renders one property's reported value and interval. */
export function renderPrediction(name, prediction) {
  if (!prediction) return "–";
  const { value, lower, upper, status, unit } = prediction;
  const bounds = [
    formatReported(prediction.reported_lower, lower),
    formatReported(prediction.reported_upper, upper),
  ];
  return h(
    "div.prediction",
    h("div.note.property", appendUnit(name, unit)),
    value !== null && status !== "ok" && [renderBadge(status), " "],
    h("b", formatReported(prediction.reported, value)),
    lower !== null && h("div.note", bounds.join(" to ")),
  );
}

export const createPredictionColumn = ([name, unit]) =>
  createColumn(
    appendUnit(name, unit),
    (result) => result.predictions[name]?.value,
    (result) => renderPrediction(name, result.predictions[name]),
    "number",
  );

/** Renders a form that calls `onChange(values)` 200 ms after the last input. */
export function renderFilterForm(onChange, ...children) {
  const element = h("form", { onsubmit: (event) => event.preventDefault() }, children);
  let debounceTimer;
  element.addEventListener("input", () => {
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => onChange(Object.fromEntries(new FormData(element))), 200);
  });
  return element;
}

/** Renders the number of results per status and per reason. */
export function renderStatusCounts({ statuses, reasons: codes }) {
  const reasonCounts = Object.entries(codes).map(
    ([code, total]) => `${humanizeName(code)}: ${formatCount(total)}`,
  );
  return [
    renderTiles(
      Object.entries(statuses)
        .filter(([, total]) => total)
        .map(([status, total]) => [renderBadge(status), formatCount(total)]),
    ),
    reasonCounts.length > 0 && renderNote("Reasons given. ", reasonCounts.join(" · ")),
  ];
}
