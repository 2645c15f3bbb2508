/** @file The audit log table. */

import { addQuery, encodePath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatTime, humanizeName } from "../lib/format.js";
import { createColumn, hideOnPhone, renderPaginatedTable } from "./table.js";
import { renderInlineNote, renderLink } from "./widgets.js";

// Entry fields that hold a resource id, and the console section that shows the resource.
const SECTIONS_BY_ID_FIELD = { test: "tests", dataset: "datasets", batch: "batches", run: "runs" };
const LABELS = {
  __proto__: null,
  lab_value_corrected: "Laboratory value corrected",
  offline_set: "Offline use set",
  reporting_set: "Reporting rules set",
  require_test: "needs a passed test",
  require_second_person: "needs a second person",
  require_reason: "needs a reason",
};

function formatValue(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (value === null || value === undefined) return "none";
  if (typeof value !== "object") return String(value);
  const entries = Object.entries(value).filter(([, item]) => item !== null);
  const formatEntry = ([name, item]) =>
    Array.isArray(value) ? formatValue(item) : `${name} ${formatValue(item)}`;
  return entries.map(formatEntry).join(", ") || "none";
}

function renderEntryDetails({ before, after }) {
  const entries = Object.entries({ ...before, ...after });
  const isResourceId = ([name, value]) =>
    Object.hasOwn(SECTIONS_BY_ID_FIELD, name) && typeof value === "string";
  const renderResourceLink = ([name, id], index) => [
    index > 0 && " · ",
    renderLink(SECTIONS_BY_ID_FIELD[name] + encodePath`/${id}`, name),
  ];
  function renderChange([name, value]) {
    const changed = before && after && name in before;
    const [oldText, newText] = changed
      ? [formatValue(before[name]), formatValue(after[name])]
      : ["none", formatValue(value)];
    return (
      oldText !== newText &&
      h("div", `${LABELS[name] ?? name}: ${changed ? `${oldText} → ${newText}` : newText}`)
    );
  }
  return [
    entries.filter((entry) => !isResourceId(entry)).map(renderChange),
    entries.filter(isResourceId).map(renderResourceLink),
  ];
}

function renderReleaseEntry({ action, subject, model, before, after }) {
  const targetLabel = action === "instrument_moved" ? `for ${subject}` : `as ${subject}`;
  return [
    h("b", after ? "Released" : "Withdrawn"),
    ` ${model}, version ${(after ?? before).version}, ${targetLabel}`,
    before && after && h("div.note", `instead of version ${before.version}`),
  ];
}

function renderEntry(entry) {
  const { action, subject, model, version } = entry;
  if (action.endsWith("_moved")) return renderReleaseEntry(entry);
  const subjectParts = [model, version && `version ${version}`, subject !== model && subject];
  return [
    h("b", LABELS[action] ?? humanizeName(action)),
    ` ${subjectParts.filter(Boolean).join(", ")}`,
    h("div.note", renderEntryDetails(entry)),
  ];
}

const COLUMNS = [
  hideOnPhone(
    createColumn("When", null, ({ created_at, client }) => [
      formatTime(created_at),
      h("div.note", client),
    ]),
  ),
  createColumn("What", null, (entry) => [
    renderEntry(entry),
    h(
      "div.phone-only",
      h("div", entry.reason),
      renderInlineNote(formatTime(entry.created_at), " by ", entry.client),
    ),
  ]),
  hideOnPhone(createColumn("Why", null, (entry) => entry.reason)),
];

export const renderAuditTable = (filters = {}) =>
  renderPaginatedTable(addQuery("audit", filters), COLUMNS, "The log has no such entry.");
