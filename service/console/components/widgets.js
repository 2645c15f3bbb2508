/** @file Basic components: cards, links, buttons, dialogs and asynchronous content. */

import { addQuery, downloadFile, encodePath } from "../lib/api.js";
import { getPageActions, h, setChildren } from "../lib/dom.js";
import { humanizeName } from "../lib/format.js";

export const renderNote = (...children) => h("p.note", children);
export const renderInlineNote = (...children) => h("span.note", children);
export const renderCard = (title, ...children) =>
  h("section.card", title && h("h2", title), children);
export const renderEmptyState = (...children) => h("div.empty", children);
export const renderActions = (...children) => h("div.actions", children);
export const renderLink = (route, text, classes = "") =>
  h(`a${classes}`, { href: `#/${route}` }, text);
export const renderTabLink = (model, tab, text, classes, parameters) =>
  renderLink(addQuery(encodePath`models/${model}`, { tab, ...parameters }), text, classes);
export const renderBadge = (kind, text = kind === "ok" ? "OK" : humanizeName(kind)) =>
  h("span", { class: `badge ${kind}` }, text);
export const renderError = (text) => h("div.error-alert", { role: "alert" }, text);

export const renderPageHeader = (text, subtitle, ...buttons) =>
  h(
    "header.title",
    h("div", h("h1", text), subtitle && renderNote(subtitle)),
    renderActions(buttons),
  );

export const renderTiles = (entries) =>
  h(
    "dl.tiles",
    entries.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );

export const renderWarnings = (reasons) =>
  reasons?.length > 0 &&
  h(
    "ul.notice",
    reasons.map((reason) => h("li", reason.message)),
  );

export function openDialog(title, ...children) {
  const closeButton = renderButton("Close", () => element.close());
  const attributes = { "aria-label": title, onclose: () => element.remove() };
  const element = h("dialog.card", attributes, h("h2", title), children);
  element.querySelector(".primary")?.after(closeButton);
  if (!element.contains(closeButton)) element.append(renderActions(closeButton));
  document.querySelector("main").append(element);
  element.showModal();
  return element;
}

/** Runs `action(page)` with `control` disabled, and shows any error next to the control. */
export async function runAction(control, action) {
  if (control.ariaDisabled === "true") return;
  const anchor = control.closest(".title, .scroll") ?? control.closest(".actions") ?? control;
  if (anchor.nextElementSibling?.matches(".error-alert")) anchor.nextElementSibling.remove();
  control.ariaDisabled = "true";
  try {
    await action(getPageActions());
  } catch (error) {
    anchor.after(renderError(error.message));
    anchor.nextElementSibling?.scrollIntoView({ block: "nearest" });
  } finally {
    control.ariaDisabled = null;
  }
}

export function renderButton(text, onClick, classes = "", label = null) {
  const onclick = () => runAction(control, onClick);
  const control = h(`button${classes}`, { type: "button", "aria-label": label, onclick }, text);
  return control;
}

export const renderDownloadButton = (text, route, name) =>
  renderButton(text, () => downloadFile(route, name));

/**
 * Renders a container for the result or error of `loadContent()`. The element's `render(load)`
 * replaces the content, and the latest call wins.
 */
export function renderAsync(loadContent, classes = "") {
  const element = h(`div${classes}`, renderNote("Loading…"));
  let latestPromise;
  element.render = async (load) => {
    const promise = (latestPromise = Promise.resolve()
      .then(() => load())
      .catch((error) => renderError(error.message)));
    const content = await promise;
    if (promise === latestPromise) setChildren(element, content);
  };
  element.render(loadContent);
  return element;
}
