/** @file The comparison form. */

import {
  createCalibrationContext, createPreprocessingEditor, renderNoDatasetCard,
} from "../components/calibration_fields.js";
import { renderChoice, renderFieldset } from "../components/forms.js";
import { getMethodSummary } from "../components/method_editors.js";
import { renderCard, renderPageHeader } from "../components/widgets.js";
import { h } from "../lib/dom.js";
import { createFieldError } from "../lib/form_errors.js";

const ALL_BANDS = "all bands";

/** Renders a checkbox per method. `selected` is in API format; by default the first is checked. */
function renderMethodChoices(legend, name, entries, selected) {
  const checkedNames = selected?.map((method) => method?.method ?? ALL_BANDS) ?? [
    entries[0].method,
  ];
  const renderCheckbox = ({ method }) =>
    renderChoice(name, method, method, checkedNames.includes(method));
  const renderCheckboxWithTooltip = (entry) =>
    Object.assign(renderCheckbox(entry), { title: getMethodSummary(entry) });
  return renderFieldset(legend, h("div.choices", entries.map(renderCheckboxWithTooltip)));
}

function validateSelection(data) {
  if (!data.has("select")) throw createFieldError("select", "Choose at least one, or all bands.");
  if (!data.has("regress")) throw createFieldError("regress", "Choose at least one regressor.");
}

export default async function renderComparePage([dataset]) {
  const header = renderPageHeader(
    "New comparison",
    "Every selector with every regressor, on the same splits.",
  );
  const context = await createCalibrationContext("compare", dataset);
  if (!context) return [header, renderNoDatasetCard()];
  const { preprocess, select, regress } = context.draft.recipes ?? {};
  const steps = createPreprocessingEditor(context, preprocess?.[0]);
  const selectors = [{ method: ALL_BANDS, description: "" }, ...context.methods.select];
  function getExtraFields(data) {
    const getSelectedMethods = (stage) =>
      data.getAll(stage).map((method) => (method === ALL_BANDS ? null : { method }));
    return {
      recipes: {
        preprocess: [steps.getValue()],
        select: getSelectedMethods("select"),
        regress: getSelectedMethods("regress"),
      },
    };
  }
  const children = [
    renderMethodChoices("Band selectors", "select", selectors, select),
    renderMethodChoices("Regressors", "regress", context.methods.regress, regress),
    h("div.charts.editor", steps.element, steps.preview),
  ];
  return [
    header,
    renderCard(
      null,
      context.renderForm("Compare", "comparisons", getExtraFields, children, validateSelection),
    ),
  ];
}
