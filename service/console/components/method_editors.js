/**
 * @file Method editors generated from JSON Schemas. Each editor has an `element` and `getValue()`.
 */

import { h, setChildren } from "../lib/dom.js";
import { humanizeName, stripBackticks } from "../lib/format.js";
import { renderField, renderFieldGrid, renderSelect } from "./forms.js";
import { renderActions, renderButton, renderNote } from "./widgets.js";

export const getMethodSummary = (entry) => stripBackticks(entry.description.split("\n\n")[0]);

function formatExample(schema) {
  if (schema.const) return schema.const;
  if (schema.type !== "array")
    return { string: '"name"', number: "1", integer: "1" }[schema.type] ?? "{…}";
  return `[${(schema.prefixItems ?? [schema.items]).map(formatExample).join(", ")}]`;
}

function createParameterEditor(name, schema, initial, required) {
  const variants = (schema.anyOf ?? [schema]).filter((variant) => variant.type !== "null");
  const [variant] = variants;
  const defaultText = String(schema.default ?? (required ? "" : "automatic"));
  let help = stripBackticks(schema.description);
  let control;
  if (variants.length === 1 && (variant.enum || variant.type === "boolean")) {
    const options = (variant.enum ?? [true, false])
      .map(String)
      .filter((option) => option !== defaultText);
    control = renderSelect(null, [["", defaultText], ...options], String(initial));
  } else {
    const value = Array.isArray(initial) ? JSON.stringify(initial) : initial;
    const isNumeric = variants.length === 1 && ["integer", "number"].includes(variant.type);
    const step = variant.type === "integer" ? 1 : "any";
    const bounds = isNumeric && {
      type: "number",
      step,
      min: variant.minimum,
      max: variant.maximum,
    };
    control = h("input", { value, placeholder: defaultText, ...bounds });
    const examples = variants
      .filter((candidate) => candidate.const || candidate.type === "array")
      .map(formatExample);
    if (examples.length)
      help += ` ${variants.length > 1 ? "Also takes" : "Written as"} ${examples.join(" or ")}.`;
  }
  control.dataset.key = name;
  function getValue() {
    if (!control.value) return undefined;
    if (variants.every((candidate) => candidate.type === "string")) return control.value;
    try {
      return control.type === "number" ? control.valueAsNumber : JSON.parse(control.value);
    } catch {
      return control.value; // A string such as "loo". The API validates it.
    }
  }
  return { name, element: renderField(humanizeName(name), control, help), getValue };
}

function createMethodEditor(entry, initial = {}) {
  const { properties, required = [] } = entry.parameters;
  const parameters = Object.entries(properties)
    .filter(([name]) => name !== "method")
    .map(([name, schema]) =>
      createParameterEditor(name, schema, initial[name], required.includes(name)),
    );
  const open = required.some((name) => !(name in initial));
  const settings = renderFieldGrid(parameters.map((parameter) => parameter.element));
  return {
    element: [
      renderNote(getMethodSummary(entry)),
      parameters.length > 0 && h("details", { open }, h("summary", "Parameters"), settings),
    ],
    getValue: () => ({
      method: entry.method,
      ...Object.fromEntries(parameters.map((parameter) => [parameter.name, parameter.getValue()])),
    }),
  };
}

const findMethod = (entries, method) => entries.find((entry) => entry.method === method);

/**
 * Creates an editor that selects one of `entries`, or none if there is a `noneLabel`. `key` is the
 * API's field name.
 */
export function createMethodPicker(key, label, entries, initial, noneLabel) {
  const names = entries.map((entry) => entry.method);
  const picker = renderSelect(
    null,
    noneLabel ? [["", noneLabel], ...names] : names,
    initial?.method,
  );
  const body = h("div");
  let editor;
  function showEditor(settings) {
    editor = picker.value ? createMethodEditor(findMethod(entries, picker.value), settings) : null;
    setChildren(body, editor?.element);
  }
  picker.addEventListener("change", () => showEditor());
  showEditor(initial ?? undefined);
  return {
    element: h("div.step", { "data-key": key }, renderField(label, picker), body),
    setValue(settings) {
      picker.value = settings?.method ?? "";
      showEditor(settings ?? undefined);
    },
    getValue: () => editor?.getValue() ?? null,
  };
}

/** Creates an editor of an ordered list of `entries`. Its element fires `change` on each edit. */
export function createMethodListEditor(key, addLabel, entries, initial = []) {
  const list = h("div", { "data-key": key, "data-list": true });
  const editors = new WeakMap();
  const picker = renderSelect(
    null,
    entries.map((entry) => entry.method),
  );
  picker.ariaLabel = addLabel;
  const createEditHandler = (applyChange, getFocusTarget) => () => {
    applyChange();
    getFocusTarget?.().focus();
    list.dispatchEvent(new Event("change", { bubbles: true }));
  };
  function addStep(settings) {
    const { method } = settings;
    const editor = createMethodEditor(findMethod(entries, method), settings);
    const moveUpButton = renderButton(
      "↑",
      createEditHandler(
        () => step.previousSibling?.before(step),
        () => moveUpButton,
      ),
      "",
      `Move ${method} up`,
    );
    const removeButton = renderButton(
      "Remove",
      createEditHandler(
        () => step.remove(),
        () => picker,
      ),
      "",
      `Remove ${method}`,
    );
    const step = h(
      "div.step",
      h("header", h("b", method), renderActions(moveUpButton, removeButton)),
      editor.element,
    );
    editors.set(step, editor);
    list.append(step);
  }
  initial.forEach(addStep);
  const addButton = renderButton(
    addLabel,
    createEditHandler(() => addStep({ method: picker.value })),
  );
  return {
    element: h("div", list, renderActions(h("div", picker), addButton)),
    getValue: () => [...list.children].map((step) => editors.get(step).getValue()),
  };
}
