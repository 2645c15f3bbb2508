/** @file The calibration form. */

import {
  createCalibrationContext, createPreprocessingEditor, renderNoDatasetCard,
} from "../components/calibration_fields.js";
import {
  renderField, renderFieldGrid, renderFieldset, renderModelNameField, renderSelect,
} from "../components/forms.js";
import { createMethodListEditor, createMethodPicker } from "../components/method_editors.js";
import {
  renderActions, renderButton, renderCard, renderNote, renderPageHeader,
} from "../components/widgets.js";
import { encodePath, getJson } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";

const AUTO_DESCRIPTION =
  "Combines several learners, and chooses the preprocessing and the transform itself.";

const AUTO_TRANSFORM = {
  method: "auto",
  description: "The square root of a skewed property, and no transform of others.",
  parameters: { properties: {} },
};

/** Reduces a transform with no parameters set to its method name. */
function simplifyTransform(transform) {
  const definedValues = Object.values(transform ?? {}).filter((value) => value !== undefined);
  return definedValues.length === 1 ? transform.method : transform;
}

function createStageEditor(context, recipe = {}) {
  const { methods } = context;
  const { transform: initialTransform } = recipe;
  const steps = createPreprocessingEditor(context, recipe.preprocess);
  const transform = createMethodPicker(
    "transform",
    "Transform of the property",
    [...methods.transform, AUTO_TRANSFORM],
    initialTransform?.method ? initialTransform : { method: initialTransform },
    "None",
  );
  const outliers = createMethodListEditor(
    "outliers",
    "Add rule",
    methods.outliers,
    recipe.outliers,
  );
  const selector = createMethodPicker(
    "select",
    "Band selector",
    methods.select,
    recipe.select,
    "None: use all bands",
  );
  const regressor = createMethodPicker("regress", "Regressor", methods.regress, recipe.regress);
  const stages = h(
    "div",
    steps.element,
    renderFieldset("Outliers", outliers.element),
    renderFieldset("Model", transform.element, selector.element, regressor.element),
  );
  return {
    element: h("div.charts.editor", stages, steps.preview),
    getValue: () => ({
      preprocess: steps.getValue(),
      transform: simplifyTransform(transform.getValue()),
      outliers: outliers.getValue(),
      select: selector.getValue(),
      regress: regressor.getValue(),
    }),
  };
}

function createRecipeEditor(context) {
  const { draft, methods, panel, validation } = context;
  const { presets } = methods;
  const customRecipe = typeof draft.recipe === "object" ? draft.recipe : undefined;
  const options = [
    ["auto", "auto (recommended)"],
    ...Object.keys(presets),
    ["custom", "My own stages"],
  ];
  const picker = renderSelect(null, options, customRecipe ? "custom" : draft.recipe);
  const body = h("div.editor");
  let stages = customRecipe && createStageEditor(context, customRecipe);
  let presetValidation;
  const serializeValidation = () => JSON.stringify(validation.getValue());

  function editPreset(preset) {
    stages = createStageEditor(context, preset.recipe);
    // The API applies a preset's validation only if the preset is named, so copy it here.
    if (!validation.getValue()) {
      validation.setValue(preset.validation);
      presetValidation = serializeValidation();
      panel.open = true;
    }
    picker.value = "custom";
    picker.focus();
    picker.dispatchEvent(new Event("change", { bubbles: true }));
  }

  function renderBody() {
    const preset = presets[picker.value];
    if (picker.value === "custom")
      return setChildren(body, (stages ??= createStageEditor(context)).element);
    if (presetValidation === serializeValidation()) validation.setValue(null);
    const editButton =
      preset && renderActions(renderButton("Edit its stages", () => editPreset(preset)));
    setChildren(body, renderNote(preset?.description ?? AUTO_DESCRIPTION), editButton);
  }

  picker.addEventListener("change", renderBody);
  renderBody();
  const getValue = () => (picker.value === "custom" ? stages.getValue() : picker.value);
  return { picker: renderField("Recipe", picker), body, getValue };
}

/** Returns a draft with the model's name and current targets. */
async function loadDraftFromModel(model) {
  const { targets } = await getJson(encodePath`models/${model}`);
  return { model, targets: Object.keys(targets) };
}

export default async function renderCalibratePage([dataset], _, searchParams) {
  const header = renderPageHeader(
    "Calibrate",
    "Each calibration is validated on samples that had no part in it.",
  );
  const model = searchParams.get("model");
  const context = await createCalibrationContext(
    "calibrate",
    dataset,
    model && (await loadDraftFromModel(model)),
  );
  if (!context) return [header, renderNoDatasetCard()];
  const recipe = createRecipeEditor(context);
  const getExtraFields = (data) => ({ model: data.get("model"), recipe: recipe.getValue() });
  const nameField = renderModelNameField(context.draft.model);
  const children = [renderFieldGrid(recipe.picker, nameField), recipe.body];
  return [
    header,
    renderCard(null, context.renderForm("Calibrate", "calibrations", getExtraFields, children)),
  ];
}
