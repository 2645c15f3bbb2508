/** @file Forms, generic controls, and fields that several pages share. */

import { getAllItems } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { clearErrors, revealFirstError, showErrors, validateInputs } from "../lib/form_errors.js";
import { AXIS_LABELS, SIGNAL_LABELS, formatCount, pluralize } from "../lib/format.js";
import { renderActions, renderButton, renderInlineNote, renderNote, runAction } from "./widgets.js";

const MAX_LISTED_FILES = 8;
let fieldCount = 0;

export function renderField(label, control, help) {
  control.id = `field-${++fieldCount}`;
  const hint = help ? h("p.note", { id: `${control.id}-help` }, help) : null;
  if (hint) control.setAttribute("aria-describedby", hint.id);
  return h("div.field", h("label", { for: control.id }, label), control, hint);
}

export const renderFieldGrid = (...children) => h("div.fields", children);
export const renderFieldset = (legend, ...children) => h("fieldset", h("legend", legend), children);
export const renderInput = (name, attributes = {}) => h("input", { name, ...attributes });

/** Renders a select. Each option is a value or a `[value, text]` pair. */
export function renderSelect(name, options, selected) {
  const renderOption = (value, text = value) =>
    h("option", { value, selected: value === selected }, text);
  return h(
    "select",
    { name },
    options.map((option) => renderOption(...[option].flat())),
  );
}

export const renderChoice = (name, value, label, checked = false, type = "checkbox") =>
  h("label", renderInput(name, { type, value, checked }), label);

export const renderNewModelNameField = (value) =>
  renderField(
    "Model name",
    renderInput("model", {
      required: true,
      value,
      autocomplete: "off",
      pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}",
      title: "Use up to 64 letters, digits, dots and dashes, with no space.",
    }),
    "Letters, digits, dots and dashes.",
  );

/** Renders a model name field whose hint says whether the name is new or an existing model's. */
export function renderModelNameField(value) {
  const element = renderNewModelNameField(value);
  const [control, hint] = element.querySelectorAll("input, .note");
  const [models, defaultHint] = [getAllItems("models").catch(() => []), hint.textContent];
  async function updateHint() {
    const model = (await models).find(({ name }) => name === control.value);
    const targets = Object.keys(model?.targets ?? {}).join(", ");
    hint.classList.toggle("warning-text", Boolean(targets));
    if (targets) hint.textContent = `The next version of this model, which predicts ${targets}.`;
    else hint.textContent = control.value ? "The first version of a new model." : defaultHint;
  }
  control.addEventListener("input", updateHint);
  updateHint();
  return element;
}

/** Returns the non-empty fields of `form`; only those in `names`, if it is given. */
export function readFormData(form, names = null) {
  const data = new FormData();
  for (const [name, value] of new FormData(form)) {
    const hasValue = value instanceof File ? value.name : value;
    if (hasValue && (!names || names.includes(name))) data.append(name, value);
  }
  return data;
}

/**
 * Renders a form that validates its inputs and shows errors next to their fields.
 * @param {string} submitLabel
 * @param {(data: FormData, page: any) => any} onSubmit Receives the non-empty fields, and an object
 * with `navigate`, `refresh` and `showSuccess(content)`. Success content stays until the next
 * submit.
 * @param {...any} children
 */
export function renderForm(submitLabel, onSubmit, ...children) {
  const onclick = (event) => event.detail > 1 && event.preventDefault(); // Ignore double clicks.
  const submitButton = h("button.primary", { onclick }, submitLabel);
  const status = h("span.note", { role: "status" });
  const resultArea = h("div.form-result", { "aria-live": "polite" });
  const element = h(
    "form",
    { novalidate: true },
    children,
    renderActions(submitButton, status),
    resultArea,
  );

  function showSuccess(...content) {
    setChildren(resultArea, content);
    for (const zone of element.querySelectorAll(".files")) zone.clear();
  }

  async function submitForm(page) {
    setChildren(resultArea);
    clearErrors(element);
    const data = readFormData(element);
    status.textContent = "Working…";
    try {
      if (validateInputs(element)) await onSubmit(data, { ...page, showSuccess });
    } catch (error) {
      showErrors(element, error, resultArea);
    } finally {
      status.textContent = "";
      revealFirstError(element);
    }
  }

  element.addEventListener("submit", (event) => {
    event.preventDefault();
    runAction(submitButton, submitForm);
  });
  element.addEventListener("keydown", (event) => {
    const panel = event.target.matches("input") && event.target.closest("details, .step");
    if (event.key !== "Enter" || !panel || !element.contains(panel)) return;
    // Inside an options panel, Enter commits the value without submitting the form.
    event.preventDefault();
    event.target.dispatchEvent(new Event("change", { bubbles: true }));
  });
  element.addEventListener("input", ({ target }) => clearErrors(element, target));
  return element;
}

/** Renders a drop zone. The file input covers it, so the browser handles drops, clicks and keys. */
export function renderDropZone(label, help, multiple = true) {
  const prompt = h("b");
  const control = renderInput("file", {
    type: "file",
    multiple,
    required: true,
    "aria-label": label,
  });
  const fileList = h("div.actions");
  const element = h("div.files", h("div.drop-zone", control, prompt, renderNote(help)), fileList);
  const filesByName = new Map();

  function renderFiles(replacedCount = 0) {
    const names = [...filesByName.keys()];
    const transfer = new DataTransfer();
    for (const file of filesByName.values()) transfer.items.add(file);
    control.files = transfer.files;
    prompt.textContent = names.length > 1 ? `${formatCount(names.length)} files` : names[0];
    if (!names.length) prompt.textContent = `Drop ${multiple ? "files" : "a file"} here, or browse`;
    const renderRemoveButton = (text, namesToRemove, name) =>
      renderButton(text, () => removeFiles(namesToRemove), "", name);
    setChildren(
      fileList,
      names.length > MAX_LISTED_FILES
        ? renderRemoveButton("Remove all", names)
        : names.map((name) => renderRemoveButton(`${name} ×`, [name], `Remove ${name}`)),
      replacedCount > 0 &&
        renderInlineNote(
          `${formatCount(replacedCount)} took the place of an earlier file of that name.`,
        ),
    );
  }

  function removeFiles(names) {
    for (const name of names) filesByName.delete(name);
    renderFiles();
    for (const type of ["input", "change"])
      element.dispatchEvent(new Event(type, { bubbles: true }));
  }

  control.addEventListener("change", () => {
    const files = [...control.files];
    if (!multiple && files.length) filesByName.clear();
    const replacedCount = files.filter((file) => filesByName.has(file.name)).length;
    for (const file of files) filesByName.set(file.name, file);
    renderFiles(replacedCount);
  });
  element.clear = () => {
    filesByName.clear();
    renderFiles();
  };
  renderFiles();
  return element;
}

export const renderModelField = (models, selected, ...leadingOptions) =>
  renderField(
    "Model",
    renderSelect("model", [...leadingOptions, ...models.map((model) => model.name)], selected),
  );

export function renderDatasetField(datasets, selected, help) {
  const toOption = ({ id, name, samples }) => [id, `${name} (${pluralize(samples, "sample")})`];
  const control = renderSelect(
    "dataset",
    [["", "Choose a dataset"], ...datasets.map(toOption)],
    selected,
  );
  control.required = true;
  return renderField("Dataset", control, help);
}

export const renderSpectraDropZone = () =>
  renderDropZone("Spectra", "Tables, instruments’ own files, or a zip of them");

export const renderSignalField = () =>
  renderField(
    "Signal",
    renderSelect("signal", [["", "As the file states"], ...Object.entries(SIGNAL_LABELS)]),
    "Tables do not state it, so choose one.",
  );

export const renderIdPatternField = () =>
  renderField(
    "Id pattern",
    renderInput("id_pattern"),
    "A regular expression that takes the id out of a name.",
  );

export const renderCrsField = () =>
  renderField(
    "Coordinate system",
    renderInput("crs", { placeholder: "EPSG:32654" }),
    "Only for projected coordinates, such as UTM.",
  );

export const renderUnitsField = () =>
  renderField(
    "Units",
    renderInput("units", { placeholder: "SOC=%, clay=g/kg" }),
    "Where the headers do not give them.",
  );

export const renderReadingOptions = (...extraFields) =>
  h(
    "details",
    h("summary", "More options ", renderInlineNote("axis, sample ids")),
    renderFieldGrid(
      renderField(
        "Axis",
        renderSelect("axis_unit", [["", "From the file"], ...Object.entries(AXIS_LABELS)]),
      ),
      renderField("Column of ids", renderInput("id_column")),
      extraFields,
    ),
  );
