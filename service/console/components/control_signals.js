/** @file The alert for check soil signals that no later scan has cleared. */

import { encodePath, getAllItems, hasRole } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatTime } from "../lib/format.js";
import { renderError, renderLink } from "./widgets.js";

function renderSignalItem(signals) {
  const byQuantity = new Map(signals.map((signal) => [signal.quantity, signal]));
  const [{ message, batch, check_soil, time }, ...otherSignals] = byQuantity.values();
  return h(
    "li",
    `${message} `,
    otherSignals.length > 0 &&
      `Out of control too: ${otherSignals.map((signal) => signal.quantity).join(", ")}. `,
    renderLink(encodePath`batches/${batch}`, `Batch of ${formatTime(time)}`),
    hasRole("calibrate") && [" · ", renderLink(encodePath`check-soils/${check_soil}`, "Charts")],
  );
}

export async function renderActiveSignals() {
  const signals = (await getAllItems("control/signals?standing=true")).toReversed();
  const signalsByScan = Map.groupBy(signals, (signal) =>
    JSON.stringify([signal.check_soil, signal.instrument, signal.batch]),
  );
  return (
    signalsByScan.size > 0 &&
    renderError([
      h("b", "A check soil is out of control. Check the instrument before issuing results."),
      h("ul", [...signalsByScan.values()].map(renderSignalItem)),
    ])
  );
}
