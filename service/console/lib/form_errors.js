/**
 * @file Shows each form error next to its field, using the form's labels, until it is corrected.
 */

import { renderError } from "../components/widgets.js";
import { h } from "./dom.js";
import { humanizeName } from "./format.js";

const CONTROL_SELECTOR = "input, select, textarea";
const CONTAINER_SELECTOR = ".field, .files, .step, fieldset";
const API_NAME_PATTERN = /`(\w+)(?:=true)?`|\b(\w+(?==true)|[a-z]+_\w+|[\da-f]{20}\b)(?:=true)?/g;

/** Creates an error for a submit handler to throw. `field` is a control's name. */
export const createFieldError = (field, message) =>
  Object.assign(new Error(message), { errors: [{ field, message }] });

const getLabel = (control) => control.ariaLabel ?? control.labels?.[0]?.textContent;

/** Returns the deepest element on an API field path such as `body.recipe.preprocess.0.window`. */
function findElementByPath(form, path) {
  let element = form;
  // For a nested list, the form has only the inner list.
  for (const part of path.replace(/\.\d+(?=\.\d+)/, "").split(".")) {
    const key = CSS.escape(part);
    const next = element.matches("[data-list]")
      ? element.children[part]
      : element.querySelector(`[name="${key}"], [data-key="${key}"]`);
    element = next ?? element;
  }
  return element === form ? null : element;
}

/** Replaces API names and ids in `message` with labels. Returns `[text, firstControl]`. */
function replaceApiNames(form, message) {
  let firstControl;
  const text = message.replace(API_NAME_PATTERN, replaceName);
  function replaceName(match, quoted, bare) {
    const name = quoted ?? bare;
    const control = form.querySelector(
      `:is(${CONTROL_SELECTOR}):is([name="${name}"], [data-key="${name}"])`,
    );
    const option = form.querySelector(`option[value="${name}"]`);
    if (!control || !getLabel(control)) return option ? `“${option.textContent}”` : match;
    firstControl ??= control;
    return `“${getLabel(control).trim()}”`;
  }
  return [text, firstControl];
}

const simplifyMessage = (message) =>
  message
    .replace(/^(Input|String|List|Tuple) should /, "This should ")
    .replace(/^Field required/, "Fill this in")
    .replace(/^[a-z]+(?= )(?![^:]*\.\w+: )/, humanizeName) // A file name keeps its case.
    .replace(/[^.?]$/, "$&.");

function showFieldError(target, message) {
  const container = target.closest(CONTAINER_SELECTOR) ?? target.closest("label") ?? target;
  if (container.querySelector(":scope > .field-error")) return;
  const errorElement = h("p.field-error", { role: "alert" }, message);
  const control = target.matches(CONTROL_SELECTOR) && target;
  if (control) control.ariaInvalid = "true";
  if (control && container.matches(".field")) control.after(errorElement);
  else if (container.matches(CONTAINER_SELECTOR)) container.append(errorElement);
  else container.after(errorElement);
  for (let panel = errorElement; (panel = panel.parentElement.closest("details"));)
    panel.open = true;
}

export function revealFirstError(form) {
  form.querySelector("[aria-invalid]")?.focus({ preventScroll: true });
  form
    .querySelector(".field-error, .form-result > .error-alert")
    ?.scrollIntoView({ block: "center" });
}

/**
 * Runs the browser's validation and shows its errors, which the browser cannot do inside a
 * collapsed panel. Returns whether all inputs are valid.
 */
export function validateInputs(form) {
  const invalid = [...form.querySelectorAll(`:is(${CONTROL_SELECTOR}):invalid`)];
  for (const control of invalid)
    showFieldError(
      control,
      (control.validity.patternMismatch && control.title) || control.validationMessage,
    );
  return !invalid.length;
}

/**
 * Shows an API error. A control can list the error codes that belong to it in `data-codes`. Errors
 * that match no control go to `fallbackContainer`.
 */
export function showErrors(form, { message, code, errors }, fallbackContainer) {
  const controlForCode = code && form.querySelector(`[data-codes~="${CSS.escape(code)}"]`);
  for (const error of errors?.length ? errors : [{ field: "", message }]) {
    const elementAtPath = error.field ? findElementByPath(form, error.field) : null;
    const step = elementAtPath?.matches(".step") ? elementAtPath : null;
    const [text, namedControl] = replaceApiNames(step ?? form, simplifyMessage(error.message));
    const target = (step && namedControl) || elementAtPath || controlForCode || namedControl;
    if (!target) fallbackContainer.append(renderError(text));
    else showFieldError(target, text);
  }
}

/** Removes all errors, or only those that a change to `editedControl` may have corrected. */
export function clearErrors(form, editedControl) {
  for (const errorElement of form.querySelectorAll(".field-error")) {
    const container = errorElement.parentElement;
    const mentionsEdited =
      editedControl && errorElement.textContent.includes(`“${getLabel(editedControl)}”`);
    if (editedControl && !container.contains(editedControl) && !mentionsEdited) continue;
    for (const control of container.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
    errorElement.remove();
  }
  for (const errorElement of form.querySelectorAll(".form-result > .error-alert"))
    errorElement.remove();
}
