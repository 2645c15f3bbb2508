/** @file The list of datasets, with the upload and merge forms. */

import { renderReasonField } from "../components/confirm_dialog.js";
import { renderUploadForm } from "../components/dataset_upload.js";
import {
  renderChoice, renderField, renderFieldGrid, renderFieldset, renderForm, renderInput,
} from "../components/forms.js";
import {
  parseUnitsAndMethods, renderMixMethodsChoice, renderUnitAndMethodFields,
} from "../components/lab_value_fields.js";
import {
  createColumn, createNumberColumn, createTimeColumn, hideOnPhone, renderTable,
} from "../components/table.js";
import { renderCard, renderLink, renderNote, renderPageHeader } from "../components/widgets.js";
import { encodePath, getAllItems, sendPost } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { createFieldError } from "../lib/form_errors.js";
import { formatCount, formatTime } from "../lib/format.js";

function renderMergeForm(datasets) {
  async function mergeDatasets(data, { navigate }) {
    const parents = data.getAll("parents");
    if (parents.length < 2) throw createFieldError("parents", "Choose two or more datasets.");
    const merged = await sendPost("datasets/derived", {
      parents,
      name: data.get("name"),
      reason: data.get("reason"),
      mix_methods: data.has("mix_methods"),
      ...parseUnitsAndMethods(data),
    });
    navigate(encodePath`datasets/${merged.id}`);
  }
  const renderDatasetChoice = ({ id, name, samples, created_at }) =>
    renderChoice(
      "parents",
      id,
      `${name} (${formatCount(samples)} samples, ${formatTime(created_at)})`,
    );
  return renderForm(
    "Merge",
    mergeDatasets,
    renderNote("The new dataset has the axis, signal and units of the oldest one that is chosen."),
    renderFieldset("Datasets", datasets.toReversed().map(renderDatasetChoice)),
    renderFieldGrid(
      renderField("Name", renderInput("name", { required: true })),
      renderReasonField(),
      renderUnitAndMethodFields(),
    ),
    renderMixMethodsChoice(),
  );
}

export default async function renderDatasetsPage() {
  const datasets = await getAllItems("datasets");
  const columns = [
    createColumn(
      "Name",
      (row) => row.name,
      (row) => renderLink(encodePath`datasets/${row.id}`, row.name),
    ),
    createNumberColumn("Samples", (row) => row.samples, formatCount),
    hideOnPhone(createNumberColumn("Bands", (row) => row.bands, formatCount)),
    hideOnPhone(
      createColumn("Properties", (row) => Object.keys(row.properties).join(", ") || "None yet"),
    ),
    hideOnPhone(createColumn("Origin", (row) => (row.parents.length ? "Derived" : "Uploaded"))),
    hideOnPhone(createTimeColumn("Created", (row) => row.created_at)),
  ];
  const mergePanel = h("details", h("summary", "Merge datasets"));
  const appendMergeForm = () => mergePanel.append(renderMergeForm(datasets));
  mergePanel.addEventListener("toggle", appendMergeForm, { once: true });
  return [
    renderPageHeader("Datasets", "Spectra and laboratory values. A dataset never changes."),
    renderCard(datasets.length ? "Upload" : "Upload your first dataset", renderUploadForm()),
    datasets.length > 0 &&
      renderCard(
        "Your datasets",
        renderTable(columns, datasets),
        datasets.length > 1 && mergePanel,
      ),
  ];
}
