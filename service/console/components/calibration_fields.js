/** @file Form fields that calibrations and comparisons share. */

import { encodePath, getAllItems, getJson, sendPost } from "../lib/api.js";
import { h, refresh } from "../lib/dom.js";
import { clearErrors, createFieldError, showErrors } from "../lib/form_errors.js";
import { formatCount } from "../lib/format.js";
import { buildSpectraPlot, fetchChart } from "./charts.js";
import {
  renderChoice, renderField, renderFieldGrid, renderFieldset, renderForm, renderInput, renderSelect,
} from "./forms.js";
import { createMethodListEditor, createMethodPicker } from "./method_editors.js";
import {
  renderAsync, renderCard, renderEmptyState, renderInlineNote, renderLink, renderNote,
} from "./widgets.js";

export const renderNoDatasetCard = () =>
  renderCard(
    null,
    renderEmptyState(
      h("p", "A calibration starts from a dataset: spectra with laboratory values."),
      renderLink("datasets", "Upload a dataset", ".button.primary"),
    ),
  );

function createGroupByEditor(columns, draft) {
  const columnOptions = columns.map((name) => [JSON.stringify(name), name]);
  const options = [
    ["null", "Automatic"],
    ...columnOptions,
    ["false", "Nothing: for these same sites only"],
  ];
  const control = renderSelect("group_by", options, JSON.stringify(draft.group_by));
  const help =
    "Its rows stay together, so the figures hold for a new site. Automatic takes a column of " +
    "sites, fields, farms, cores or profiles.";
  return {
    element: renderField("Group by", control, help),
    getValue: () => JSON.parse(control.value),
  };
}

/**
 * Loads the shared fields, or returns null if there is no dataset. The input is saved as a `draft`
 * in the history state, so it survives Back, a reload and a change of dataset.
 */
export async function createCalibrationContext(section, datasetId, initialDraft) {
  const [datasets, methods] = await Promise.all([getAllItems("datasets"), getJson("methods")]);
  if (!datasets.length) return null;
  const draft = history.state ?? initialDraft ?? {};
  const id = datasetId ?? draft.dataset ?? datasets[0].id;
  const summary = await getJson(encodePath`datasets/${id}/summary`);
  const options = datasets.map((dataset) => [
    dataset.id,
    `${dataset.name} (${formatCount(dataset.samples)})`,
  ]);
  const picker = renderSelect("dataset", options, id);
  const properties = Object.entries(summary.properties).map(([name, { count: valueCount }]) =>
    renderChoice(
      "targets",
      name,
      [name, renderInlineNote(formatCount(valueCount))],
      draft.targets?.includes(name) ?? false,
    ),
  );
  const validation = createMethodPicker(
    "validation",
    "Validation",
    methods.validation,
    draft.validation,
    "The recipe’s own, or up to ten folds",
  );
  const groupBy = createGroupByEditor(Object.values(summary.other_columns).flat(), draft);
  const seed = renderInput("seed", {
    type: "number",
    min: 0,
    placeholder: 0,
    value: draft.seed || null,
  });
  const datasetFields = [
    renderFieldGrid(renderField("Dataset", picker)),
    renderFieldset(
      "Properties",
      h("div.choices", properties),
      !properties.length &&
        renderLink(
          encodePath`datasets/${id}`,
          "This dataset has no laboratory values yet. Add them first.",
        ),
    ),
  ];
  const panel = h(
    "details",
    { open: Boolean(draft.validation || draft.seed || groupBy.getValue() !== null) },
    h("summary", "Validation, grouping and seed"),
    validation.element,
    renderFieldGrid(groupBy.element, renderField("Seed", seed)),
  );

  /**
   * Renders a form that runs `validate(data)`, then posts the shared fields and
   * `getExtraFields(data)` to `route`.
   */
  function renderRequestForm(submitLabel, route, getExtraFields, children, validate = null) {
    function buildRequest() {
      const data = new FormData(element);
      return {
        dataset: picker.value,
        targets: data.getAll("targets"),
        validation: validation.getValue(),
        group_by: groupBy.getValue(),
        seed: Number(seed.value),
        ...getExtraFields(data),
      };
    }
    async function submitRequest(data, { navigate }) {
      history.replaceState(buildRequest(), "");
      if (!data.has("targets")) throw createFieldError("targets", "Choose at least one property.");
      validate?.(data);
      navigate(encodePath`jobs/${(await sendPost(route, buildRequest())).id}`);
    }
    const element = renderForm(submitLabel, submitRequest, datasetFields, children, panel);
    element.addEventListener("change", ({ target }) => {
      const url = target === picker ? encodePath`#/${section}/${picker.value}` : location.hash;
      history.replaceState(buildRequest(), "", url);
      if (target === picker) refresh();
    });
    return element;
  }

  return { id, methods, draft, validation, panel, renderForm: renderRequestForm };
}

/** Creates an editor of preprocessing steps, with a preview chart that updates on each change. */
export function createPreprocessingEditor({ id, methods }, initial) {
  const steps = createMethodListEditor("preprocess", "Add step", methods.preprocess, initial);
  const element = renderFieldset("Preprocessing", steps.element);
  async function renderPreview() {
    const preprocess = steps.getValue();
    try {
      const preview = await sendPost(encodePath`datasets/${id}/preview`, { preprocess });
      clearErrors(element);
      return fetchChart(buildSpectraPlot("The spectra after these steps", preview));
    } catch (error) {
      const errorContainer = h(
        "div",
        renderNote("There is no preview until the steps are corrected."),
      );
      const isCurrent = JSON.stringify(preprocess) === JSON.stringify(steps.getValue());
      if (isCurrent) showErrors(element, error, errorContainer);
      return errorContainer;
    }
  }
  const preview = renderAsync(renderPreview, ".preview");
  steps.element.addEventListener("change", () => preview.render(renderPreview));
  return { element, getValue: steps.getValue, preview };
}
