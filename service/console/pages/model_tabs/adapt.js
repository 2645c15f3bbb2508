/** @file The Adapt tab: adapt a version to another instrument, moisture level or site. */

import { renderNoVersionNote, renderVersionField } from "../../components/agreement.js";
import {
  renderChoice, renderField, renderFieldGrid, renderFieldset, renderForm, renderInput,
  renderModelNameField, renderSelect,
} from "../../components/forms.js";
import { createMethodPicker } from "../../components/method_editors.js";
import { renderCard, renderInlineNote, renderLink, renderNote } from "../../components/widgets.js";
import {
  addQuery, downloadFile, encodePath, getAllItems, getJson, sendPost,
} from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { createFieldError } from "../../lib/form_errors.js";
import { formatCount } from "../../lib/format.js";

const [PARENT_DATASET, NO_PAIRS] = ["own", "none"];

function renderPairsCard(model, selectedVersion, datasetOptions) {
  function downloadSampleList(data) {
    const route = encodePath`models/${model.name}/versions/${data.get("version")}/pairs`;
    const parameters = { count: data.get("count"), dataset: data.get("dataset"), format: "csv" };
    return downloadFile(addQuery(route, parameters));
  }
  return renderCard(
    "Which samples to scan again",
    renderNote("About 10 do for another instrument, and 20 for moist soil. Keep their ids."),
    renderForm(
      "Download the list",
      downloadSampleList,
      renderFieldGrid(
        renderVersionField(model, selectedVersion, "For version"),
        renderField(
          "Samples",
          renderInput("count", { type: "number", required: true, min: 5, value: 10 }),
        ),
        renderField(
          "Choose among",
          renderSelect("dataset", [["", "The version’s dataset"], ...datasetOptions]),
        ),
      ),
    ),
  );
}

function renderAdaptCard(model, selectedVersion, datasetOptions, methods) {
  const scansSelect = renderSelect("dataset", [["", "Choose a dataset"], ...datasetOptions]);
  scansSelect.required = true;
  scansSelect.dataset.codes = "bands_missing axis_too_coarse";
  const pairsSelect = renderSelect("pairs", [
    ["", "Choose where they are"],
    [PARENT_DATASET, "The parent’s dataset"],
    [NO_PAIRS, "None: the new scans have laboratory values"],
    ...datasetOptions,
  ]);
  pairsSelect.required = true;
  const method = createMethodPicker("method", "Method", methods, { method: "auto" });

  async function startAdaptation(data, { navigate }) {
    const parent = { model: model.name, version: data.get("version") };
    let pairsDatasetId = data.get("pairs");
    if (pairsDatasetId === PARENT_DATASET) {
      pairsDatasetId = (await getJson(encodePath`models/${model.name}/versions/${parent.version}`))
        .dataset;
      if (!pairsDatasetId)
        throw createFieldError("pairs", "This version was imported without its dataset.");
    }
    const job = await sendPost("adaptations", {
      parent,
      dataset: data.get("dataset"),
      pairs: pairsDatasetId === NO_PAIRS ? null : pairsDatasetId,
      model: data.get("model"),
      method: method.getValue(),
      group_by: data.has("same_sites") ? false : null,
    });
    navigate(encodePath`jobs/${job.id}`);
  }

  return renderCard(
    "Adapt a version",
    renderNote(
      renderLink("datasets", "Upload the new scans"),
      " first: of those samples, or of a new farm’s, with about ten of them analysed.",
    ),
    renderForm(
      "Adapt",
      startAdaptation,
      renderFieldGrid(
        renderVersionField(model, selectedVersion, "Parent version"),
        renderField("New scans", scansSelect, "With laboratory values for any or none of them."),
        renderField(
          "Earlier scans",
          pairsSelect,
          "Of the same samples, in the parent’s condition.",
        ),
        renderModelNameField(model.name),
      ),
      renderNote(
        "For a second instrument, keep the model’s name, and release the new version for that ",
        "instrument. Give a farm a model of its own.",
      ),
      h(
        "details",
        h("summary", "More options ", renderInlineNote("method, sites")),
        method.element,
        renderFieldset(
          "Sites",
          renderChoice("same_sites", "yes", "It will serve only the sites in the new scans"),
        ),
      ),
    ),
  );
}

export default async function renderAdaptTab(model) {
  if (!model.versions.length) return renderNoVersionNote();
  const [allDatasets, methods] = await Promise.all([
    getAllItems("datasets"),
    getJson("adaptations/methods"),
  ]);
  const datasetOptions = allDatasets.map(({ id, name, samples }) => [
    id,
    `${name} (${formatCount(samples)} samples)`,
  ]);
  const selectedVersion = model.aliases.champion ?? model.versions.at(-1);
  return [
    renderPairsCard(model, selectedVersion, datasetOptions),
    renderAdaptCard(model, selectedVersion, datasetOptions, methods),
  ];
}
