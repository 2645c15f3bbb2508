/**
 * @file A dataset's sample table, and the form that derives a dataset from edits and conditions.
 */

import { encodePath, sendPost } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { createFieldError } from "../lib/form_errors.js";
import { appendUnit } from "../lib/format.js";
import { renderReasonField } from "./confirm_dialog.js";
import {
  renderChoice, renderField, renderFieldGrid, renderForm, renderInput, renderSelect,
} from "./forms.js";
import { createColumn, renderPaginatedTable } from "./table.js";
import { openDialog, renderActions, renderButton, renderCard, renderNote } from "./widgets.js";

const OPERATORS = {
  is: ["is", (values) => values],
  not: ["is not", (values) => ({ other_than: values })],
  min: ["is at least", ([min]) => ({ min })],
  max: ["is at most", ([max]) => ({ max })],
};

function parseConditions(data) {
  const where = new Map();
  for (let index = 0; data.has(`test ${index}`); index++) {
    const [name, operator, text] = ["column", "test", "value"].map((part) =>
      data.get(`${part} ${index}`),
    );
    const isRange = operator === "min" || operator === "max";
    const values = isRange ? [Number(text.replace(",", "."))] : text.split(/\s*;\s*/);
    if (values.some(Number.isNaN)) throw createFieldError(`value ${index}`, "Give a number.");
    const existing = where.get(name);
    if (existing && !(isRange && ("min" in existing || "max" in existing)))
      throw createFieldError(`column ${index}`, "This column has a condition already.");
    const condition = OPERATORS[operator][1](values);
    where.set(name, existing ? { ...existing, ...condition } : condition);
  }
  return Object.fromEntries(where);
}

function renderConditionFields(names) {
  const rows = h("div");
  const operatorOptions = Object.entries(OPERATORS).map(([operator, [text]]) => [operator, text]);
  function addCondition() {
    const index = rows.children.length;
    const value = renderInput(`value ${index}`, {
      required: true,
      "data-codes": "no_samples_left",
    });
    rows.append(
      renderFieldGrid(
        renderField("Keep samples whose", renderSelect(`column ${index}`, names)),
        renderField("Condition", renderSelect(`test ${index}`, operatorOptions)),
        renderField("Value", value, "Separate several values with semicolons."),
      ),
    );
  }
  const removeLastCondition = () => rows.lastChild?.remove();
  return [
    rows,
    renderActions(
      renderButton("Add a condition", addCondition),
      renderButton("Remove the last", removeLastCondition),
    ),
  ];
}

export function renderSamplesCard(dataset, summary) {
  const formatLabel = (name) => appendUnit(name, dataset.properties[name]?.unit);
  const names = [
    ...Object.keys(dataset.properties),
    ...Object.values(summary.other_columns).flat(),
  ];
  const [excluded, corrections, pendingChanges] = [new Set(), new Map(), h("div")];

  function renderPendingChanges() {
    const renderUndoButton = (text, id, collection) =>
      renderButton(
        `${text} ×`,
        () => (collection.delete(id), renderPendingChanges()),
        "",
        `Undo: ${text}`,
      );
    const formatCorrections = (cells) =>
      Object.entries(cells).map(([name, newValue]) => `${name} to ${newValue || "none"}`);
    const changes = [
      ...[...excluded].map((id) => renderUndoButton(`Leave out ${id}`, id, excluded)),
      ...[...corrections].map(([id, cells]) =>
        renderUndoButton(`${id}: ${formatCorrections(cells).join(", ")}`, id, corrections),
      ),
    ];
    setChildren(pendingChanges, changes.length > 0 && renderActions(changes));
  }

  function openEditDialog({ id, columns }) {
    const current = { ...columns, ...corrections.get(id) };
    function saveEdit(data) {
      const cells = names.map((name, index) => [name, data.get(`cell ${index}`)?.trim() ?? ""]);
      const changed = cells.filter(([name, cell]) => cell !== columns[name]);
      if (changed.length) corrections.set(id, Object.fromEntries(changed));
      else corrections.delete(id);
      excluded[data.has("exclude") ? "add" : "delete"](id);
      renderPendingChanges();
      dialog.close();
    }
    const renderCellField = (name, index) =>
      renderField(formatLabel(name), renderInput(`cell ${index}`, { value: current[name] }));
    const excludeChoice = renderChoice(
      "exclude",
      "true",
      "Leave this sample out",
      excluded.has(id),
    );
    const dialog = openDialog(
      id,
      renderForm(
        "Note the change",
        saveEdit,
        renderFieldGrid(names.map(renderCellField)),
        excludeChoice,
      ),
    );
  }

  async function deriveDataset(data, { navigate }) {
    const where = parseConditions(data);
    if (!excluded.size && !corrections.size && !Object.keys(where).length)
      throw new Error("Change a sample or add a condition first.");
    const derived = await sendPost("datasets/derived", {
      parents: [dataset.id],
      name: data.get("name"),
      reason: data.get("reason"),
      where,
      exclude: [...excluded],
      corrections: Object.fromEntries(corrections),
    });
    navigate(encodePath`datasets/${derived.id}`);
  }

  const columns = [
    createColumn("Sample", null, (row) =>
      renderButton(row.id, () => openEditDialog(row), "", `Change ${row.id}`),
    ),
    ...names.map((name) =>
      createColumn(
        formatLabel(name),
        null,
        (row) => row.columns[name],
        name in dataset.properties && "number",
      ),
    ),
  ];
  const route = encodePath`datasets/${dataset.id}/samples`;
  const sampleTable = renderPaginatedTable(route, columns, "No sample was found.", {
    pageSize: 10,
  });
  const oninput = ({ target }) => sampleTable.setFilter({ search: target.value });
  return renderCard(
    "Samples",
    renderFieldGrid(
      renderField(
        "Find a sample",
        renderInput(null, { type: "search", oninput }),
        "By id or label.",
      ),
    ),
    sampleTable,
    h("h3", "Derive a dataset"),
    renderNote(
      "Press a sample to correct it or leave it out, or add a condition. This dataset stays.",
    ),
    renderForm(
      "Make a new dataset",
      deriveDataset,
      pendingChanges,
      renderConditionFields(names.length ? names : ["id"]),
      renderFieldGrid(
        renderReasonField(true),
        renderField("Name", renderInput("name", { placeholder: "Numbered" })),
      ),
    ),
  );
}
