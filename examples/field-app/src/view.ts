/** Rendering. Text reaches the page only as text nodes, so it is never parsed as HTML. */

import type { Prediction } from "./predictor.ts";
import type { Scan } from "./storage.ts";

/** Return the element that matches `selector`, which must be an instance of `type`. */
export function getElement<Type extends Element>(
  selector: string,
  type: new () => Type,
  parent: ParentNode = document,
): Type {
  const element = parent.querySelector(selector);
  if (!(element instanceof type)) throw new TypeError(`No ${type.name} matches ${selector}.`);
  return element;
}

export function setText(selector: string, text: string, parent: ParentNode = document): void {
  getElement(selector, HTMLElement, parent).textContent = text;
}

export function formatError(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Run `action` when `form` is submitted, and show its progress and its error in the form. */
export function handleSubmit(
  form: HTMLFormElement,
  action: (showProgress: (text: string) => void) => Promise<void>,
): void {
  const button = getElement("button", HTMLButtonElement, form);
  const showProgress = (text: string) => setText("[role=status]", text, form);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (button.disabled) return;
    button.disabled = true;
    setText("[role=alert]", "", form);
    action(showProgress)
      .catch((error) => setText("[role=alert]", formatError(error), form))
      .finally(() => {
        showProgress("");
        button.disabled = false;
      });
  });
}

/** Show the queued and the uploaded scans together, newest first. */
export function renderScans(queued: Scan[], uploaded: Scan[]): void {
  const cards = [
    ...uploaded.map((scan) => ({ scan, state: "uploaded" })),
    ...queued.map((scan) => ({ scan, state: "queued" })),
  ]
    .toSorted((left, right) => left.scan.createdAt.getTime() - right.scan.createdAt.getTime())
    .toReversed()
    .map(({ scan, state }) => renderScan(scan, state));
  getElement("#scans", HTMLElement).replaceChildren(...cards);
  getElement("#sync-form", HTMLElement).hidden = cards.length === 0;
  const queueSize = `${queued.length} ${queued.length === 1 ? "scan" : "scans"} queued`;
  setText("#queue-summary", queued.length > 0 ? queueSize : "All scans uploaded");
}

function renderScan(scan: Scan, state: string): HTMLElement {
  const { position } = scan;
  const details = [
    scan.createdAt.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" }),
    position ? `${position.latitude.toFixed(5)}, ${position.longitude.toFixed(5)}` : "no position",
    `${scan.model} version ${scan.version}`,
  ];
  return createElement("article", "card", [
    createElement("div", "row", [
      createElement("h3", "", [scan.sampleId]),
      createElement("span", "badge", [state]),
    ]),
    createElement("p", "note", [details.join(" · ")]),
    ...scan.predictions.map((prediction) => renderPrediction(prediction, scan.coverage)),
  ]);
}

function renderPrediction(prediction: Prediction, coverage: number): HTMLElement {
  const { target, unit, value, lower, upper, status, reason } = prediction;
  const quantity = Number.isNaN(value) ? ["No value"] : [renderNumber(value), ` ${unit ?? ""}`];
  const interval = [
    `${Math.round(coverage * 100)}% interval: `,
    renderNumber(lower, "floor"),
    " to ",
    renderNumber(upper, "ceil"),
  ];
  return createElement("div", "prediction", [
    createElement("div", "row", [
      createElement("span", "", [target]),
      createElement("span", `badge ${status}`, [status]),
    ]),
    createElement("p", "value", quantity),
    createElement("p", "note", Number.isNaN(lower) ? [] : interval),
    createElement("p", "reason", reason ? [reason.message] : []),
  ]);
}

/** Show `value` to three significant digits. The element's `value` attribute is not rounded. */
function renderNumber(
  value: number,
  roundingMode?: Intl.NumberFormatOptions["roundingMode"],
): HTMLElement {
  const text = value.toLocaleString(undefined, {
    minimumSignificantDigits: 3,
    maximumSignificantDigits: 3,
    roundingMode,
  });
  return Object.assign(createElement("data", "", [text]), { value: String(value) });
}

function createElement(tag: string, className: string, children: (Node | string)[]): HTMLElement {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}
