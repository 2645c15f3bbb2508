/** @file Sortable and paginated tables. */

import { addQuery, getJson } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { formatCount, formatNumber, formatTime } from "../lib/format.js";
import {
  renderActions, renderAsync, renderButton, renderEmptyState, renderInlineNote,
} from "./widgets.js";

const PAGE_SIZE = 50;
const POLL_INTERVAL_MS = 2000;
const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * Creates a column. `getValue(row)` is the sort key, or null for an unsortable column, and
 * `render(row)` gives the cell's content.
 */
export const createColumn = (name, getValue, render = getValue, className = "") => ({
  name,
  getValue,
  render,
  className,
});

/** @type {(name: string, getValue: Function, format?: (value: any, row: any) => any) => object} */
export const createNumberColumn = (name, getValue, format = formatNumber) =>
  createColumn(
    name,
    getValue,
    (row) => (getValue(row) == null ? "–" : format(getValue(row), row)),
    "number",
  );

export const createTimeColumn = (name, getValue) =>
  createColumn(name, getValue, (row) => formatTime(getValue(row)));

/** Returns a copy of `column` that is hidden on narrow screens. */
export const hideOnPhone = (column) => ({
  ...column,
  className: `${column.className} desktop-only`,
});

function compareValues(a, b, direction) {
  if (a == null || b == null) return Number(a == null) - Number(b == null);
  return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
}

export function renderTable(columns, items) {
  columns = columns.filter(Boolean);
  const rows = [...items];
  const body = h("tbody");
  const footer = renderActions();
  let visibleCount = PAGE_SIZE;

  function renderRows() {
    const renderCells = (row) =>
      columns.map(({ render, className }) => h("td", { class: className }, render(row)));
    setChildren(
      body,
      rows.slice(0, visibleCount).map((row) => h("tr", renderCells(row))),
    );
    footer.hidden = visibleCount >= rows.length;
    countLabel.textContent = `${formatCount(visibleCount)} of ${formatCount(rows.length)}`;
  }

  function renderHeaderCell({ name, getValue, className }) {
    const sortRows = () => {
      const direction = cell.ariaSort === "ascending" ? -1 : 1;
      for (const headerCell of cell.parentElement.children) headerCell.ariaSort = null;
      cell.ariaSort = direction > 0 ? "ascending" : "descending";
      rows.sort((a, b) => compareValues(getValue(a), getValue(b), direction));
      renderRows();
    };
    const cell = h(
      "th",
      { class: className, scope: "col" },
      getValue ? renderButton(name, sortRows) : name,
    );
    return cell;
  }

  const countLabel = renderInlineNote();
  const showMore = () => {
    visibleCount *= 2;
    renderRows();
  };
  footer.append(renderButton("Show more", showMore), countLabel);
  renderRows();
  return [
    h("div.scroll", h("table", h("thead", h("tr", columns.map(renderHeaderCell))), body)),
    footer,
  ];
}

/**
 * Renders a paginated API list. The element's `setFilter(parameters)` goes to the first page with
 * those query parameters, and `reload()` keeps the offset.
 * @param {string} route
 * @param {any[]} columns
 * @param {string} [emptyMessage]
 * @param {{pageSize?: number, pollSignal?: AbortSignal}} [options] With `pollSignal`, the table
 * polls for changes until that signal aborts.
 */
export function renderPaginatedTable(
  route,
  columns,
  emptyMessage = "Nothing was found.",
  options = {},
) {
  const { pageSize: limit = PAGE_SIZE, pollSignal } = options;
  let [parameters, offset, renderedPage] = [{}, 0, undefined];
  const fetchPage = () => getJson(addQuery(route, { ...parameters, limit, offset }));

  async function renderPage() {
    renderedPage = null;
    const { items, total } = (renderedPage = await fetchPage());
    if (!total) return renderEmptyState(emptyMessage);
    if (items.length === total) return renderTable(columns, items);
    const renderPageButton = (text, targetOffset) =>
      targetOffset >= 0 &&
      targetOffset < total &&
      renderButton(text, () => goToOffset(targetOffset));
    // Sorting is disabled, because sorting one page would look like sorting the whole list.
    const unsortableColumns = columns.map((column) => column && { ...column, getValue: null });
    return [
      renderTable(unsortableColumns, items),
      renderActions(
        renderPageButton("Previous", offset - limit),
        renderInlineNote(
          `${formatCount(offset + 1)}–${formatCount(offset + items.length)} of ${formatCount(total)}`,
        ),
        renderPageButton("Next", offset + limit),
      ),
    ];
  }

  const element = renderAsync(renderPage, ".paginated");
  const reload = () => element.render(renderPage);
  function goToOffset(newOffset) {
    offset = newOffset;
    return reload();
  }
  function setFilter(newParameters) {
    parameters = newParameters;
    return goToOffset(0);
  }
  async function pollForChanges() {
    if (pollSignal.aborted) return;
    // Rendering loses the focus, so skip it if the list is unchanged.
    const latest = document.hidden ? renderedPage : await fetchPage().catch(() => renderedPage);
    if (JSON.stringify(latest) !== JSON.stringify(renderedPage)) await reload();
    setTimeout(pollForChanges, POLL_INTERVAL_MS);
  }
  if (pollSignal) setTimeout(pollForChanges, POLL_INTERVAL_MS);
  return Object.assign(element, { setFilter, reload });
}
