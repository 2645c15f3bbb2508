/** @file Fields of the forms that upload laboratory values. */

import { createFieldError } from "../lib/form_errors.js";
import { renderChoice, renderField, renderInput, renderUnitsField } from "./forms.js";

const EXAMPLES = { units: "SOC=%, clay=g/kg", methods: "P=Olsen; OM=LOI" };

export const renderUnitAndMethodFields = () => [
  renderUnitsField(),
  renderField("Laboratory methods", renderInput("methods", { placeholder: EXAMPLES.methods })),
];

export const renderMixMethodsChoice = () =>
  renderChoice("mix_methods", "true", "Accept several methods for one property");

export const renderSheetField = (name = "sheet", label = "Sheet") =>
  renderField(label, renderInput(name, { placeholder: "The fullest" }));

/** Parses the form's `units` and `methods` fields into objects keyed by property. */
export function parseUnitsAndMethods(data) {
  const parsePairs = (name) =>
    (data.get(name) ?? "")
      .split(/[,;](?=[^,;]*=)/)
      .filter((pair) => pair.trim())
      .map((pair) => {
        const parts = pair.split("=").map((part) => part.trim());
        if (parts.length === 2 && parts.every(Boolean)) return parts;
        throw createFieldError(name, `Write ${name} as ${EXAMPLES[name]}.`);
      });
  return Object.fromEntries(
    Object.keys(EXAMPLES).map((name) => [name, Object.fromEntries(parsePairs(name))]),
  );
}

/** Replaces `units` and `methods` in `data` with JSON, and returns `data`. */
export function encodeUnitsAndMethods(data) {
  for (const [name, valuesByProperty] of Object.entries(parseUnitsAndMethods(data)))
    data.set(name, JSON.stringify(valuesByProperty));
  return data;
}
