/**
 * @file The Laboratory tab: select samples for analysis, import their values, and extend a dataset.
 */

import {
  formatIdList, renderNoVersionNote, renderVersionField,
} from "../../components/agreement.js";
import { renderReasonField } from "../../components/confirm_dialog.js";
import {
  renderChoice, renderDatasetField, renderDropZone, renderField, renderFieldGrid, renderForm,
  renderInput, renderSelect,
} from "../../components/forms.js";
import {
  encodeUnitsAndMethods, renderMixMethodsChoice, renderSheetField, renderUnitAndMethodFields,
} from "../../components/lab_value_fields.js";
import {
  parseResultFilter, renderBatchField, renderResultFilterFields,
} from "../../components/result_filters.js";
import {
  renderCard, renderInlineNote, renderNote, renderTabLink, renderWarnings,
} from "../../components/widgets.js";
import {
  addQuery, downloadFile, encodePath, getAllItems, getJson, sendPost,
} from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { formatCount, pluralize } from "../../lib/format.js";

async function renderSampleSelectionCard(model, version) {
  function downloadSampleList(data) {
    const parameters = { count: data.get("count"), target: data.get("target"), format: "csv" };
    const route = encodePath`models/${model.name}/versions/${data.get("version")}/picks`;
    return downloadFile(addQuery(route, { ...parameters, ...parseResultFilter(data) }));
  }
  return renderCard(
    "What to analyse next",
    renderNote(
      "The predicted samples that would teach the model most, as a file for the laboratory.",
    ),
    renderForm(
      "Download the list",
      downloadSampleList,
      renderFieldGrid(
        renderField(
          "Samples",
          renderInput("count", { type: "number", required: true, min: 1, value: 10 }),
        ),
        renderField("Property", renderSelect("target", Object.keys(model.targets))),
        renderVersionField(model, version, "To teach version"),
      ),
      await renderResultFilterFields(model),
    ),
  );
}

async function renderLabValuesCard(model, batch) {
  const reason = renderReasonField();
  const replaceChoice = renderChoice("replace", "true", "Correct values that were added before");
  function updateReasonField() {
    const { checked } = replaceChoice.control;
    reason.hidden = !checked;
    reason.querySelector("input").required = checked;
  }
  async function importLabValues(data, { showSuccess }) {
    data.set("model", model.name);
    const result = await sendPost("lab-values", encodeUnitsAndMethods(data));
    replaceChoice.control.checked = false;
    updateReasonField();
    showSuccess(
      h(
        "p",
        `Matched ${pluralize(result.samples, "sample")}: ${pluralize(result.added, "new value")}, `,
        `${formatCount(result.replaced)} corrected and ${formatCount(result.unchanged)} unchanged. `,
        result.unmatched.length > 0 &&
          `No result has these ids: ${formatIdList(result.unmatched)}. `,
        renderTabLink(model.name, "monitoring", "See how the model agrees"),
      ),
      renderWarnings(result.warnings),
    );
  }
  replaceChoice.addEventListener("change", updateReasonField);
  updateReasonField();
  const help = "Needed for another client’s, or if an id is in several.";
  return renderCard(
    "Add laboratory values",
    renderForm(
      "Add values",
      importLabValues,
      renderDropZone(
        "Laboratory values",
        "A table of predicted samples’ ids, and their values",
        false,
      ),
      renderFieldGrid(await renderBatchField(model, help, batch)),
      h("div.choices", replaceChoice),
      renderFieldGrid(reason),
      h(
        "details",
        h("summary", "More options ", renderInlineNote("units, sample ids, a field run")),
        renderFieldGrid(
          renderUnitAndMethodFields(),
          renderField("Column of ids", renderInput("id_column")),
          renderSheetField(),
          renderField(
            "Client",
            renderInput("client"),
            "Whose batches to search. Left empty: your own.",
          ),
          renderField(
            "Run",
            renderInput("run"),
            "Its id, if the table names its sites or readings.",
          ),
        ),
      ),
    ),
  );
}

async function renderExtendDatasetCard(model, version) {
  const route = encodePath`models/${model.name}/versions/${version}`;
  const [datasets, { dataset }] = await Promise.all([getAllItems("datasets"), getJson(route)]);
  async function extendDataset(data, { navigate }) {
    const extended = await sendPost(encodePath`datasets/${data.get("dataset")}/lab-values`, {
      model: model.name,
      name: data.get("name"),
      reason: data.get("reason"),
      mix_methods: data.has("mix_methods"),
      include_implausible: data.has("include_implausible"),
    });
    navigate(encodePath`datasets/${extended.id}`);
  }
  return renderCard(
    "Grow the library",
    renderNote("Makes a new dataset of this one and the predicted samples that now have values."),
    renderForm(
      "Add the samples",
      extendDataset,
      renderFieldGrid(
        renderDatasetField(datasets, dataset),
        renderField("Name", renderInput("name", { placeholder: "Numbered" })),
        renderField("Reason", renderInput("reason", { maxlength: 1000 }), "Kept in its lineage."),
      ),
      h(
        "div.choices",
        renderMixMethodsChoice(),
        renderChoice(
          "include_implausible",
          "true",
          "Include values far outside the calibrated range",
        ),
      ),
    ),
  );
}

export default function renderLaboratoryTab(model, _, searchParams) {
  if (!model.versions.length) return renderNoVersionNote();
  const defaultVersion = model.aliases.champion ?? model.versions.at(-1);
  return Promise.all([
    renderLabValuesCard(model, searchParams.get("batch")),
    renderSampleSelectionCard(model, defaultVersion),
    renderExtendDatasetCard(model, defaultVersion),
  ]);
}
