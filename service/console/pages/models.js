/** @file The list of models, with forms to import a version or create a model with a policy. */

import {
  renderDropZone, renderFieldGrid, renderForm, renderModelNameField, renderNewModelNameField,
} from "../components/forms.js";
import {
  createColumn, createNumberColumn, createTimeColumn, hideOnPhone, renderTable,
} from "../components/table.js";
import {
  renderCard, renderEmptyState, renderLink, renderNote, renderPageHeader,
} from "../components/widgets.js";
import { encodePath, getAllItems, hasRole, sendPost } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { createFieldError } from "../lib/form_errors.js";
import { appendUnit, formatCount } from "../lib/format.js";
import { renderPolicyFields, savePolicy } from "./model_tabs/release.js";

export const renderNoModelMessage = () =>
  renderEmptyState(
    hasRole("calibrate")
      ? [
          h("p", "There is no model yet."),
          renderLink("calibrate", "Start a calibration", ".button.primary"),
        ]
      : "There is no model yet. Someone whose key may calibrate has to make one.",
  );

async function importVersion(data, { navigate }) {
  const name = data.get("model");
  data.delete("model");
  await sendPost(encodePath`models/${name}/versions`, data);
  navigate(encodePath`models/${name}`);
}

const createPolicyHandler =
  (models) =>
  async (data, { navigate }) => {
    if (models.some(({ name }) => name === data.get("model")))
      throw createFieldError("model", "This model exists. Set its policy on its own page.");
    await savePolicy(data.get("model"), data);
    navigate(encodePath`models/${data.get("model")}`);
  };

const renderCreateModelCard = (models) =>
  renderCard(
    null,
    h(
      "details",
      h("summary", "Import a version"),
      renderForm(
        "Import",
        importVersion,
        renderDropZone("Model file", "A .soilcal file, from Python or from another server", false),
        renderFieldGrid(renderModelNameField()),
      ),
    ),
    h(
      "details",
      h("summary", "Start a model under a policy"),
      renderNote("Its first version then waits to be released, as later ones do."),
      renderForm(
        "Start model",
        createPolicyHandler(models),
        renderFieldGrid(renderNewModelNameField()),
        renderPolicyFields(),
      ),
    ),
  );

export default async function renderModelsPage() {
  const models = await getAllItems("models");
  const columns = [
    createColumn(
      "Model",
      (row) => row.name,
      (row) => renderLink(encodePath`models/${row.name}`, row.name),
    ),
    createColumn("Predicts", (row) =>
      Object.entries(row.targets)
        .map((target) => appendUnit(...target))
        .join(", "),
    ),
    createNumberColumn(
      "Champion",
      (row) => row.aliases.champion,
      (version) => `Version ${version}`,
    ),
    hideOnPhone(createNumberColumn("Versions", (row) => row.versions.length, formatCount)),
    hideOnPhone(createTimeColumn("Created", (row) => row.created_at)),
  ];
  return [
    renderPageHeader("Models", "A model’s champion is the version that answers predictions."),
    renderCard(null, models.length ? renderTable(columns, models) : renderNoModelMessage()),
    hasRole("calibrate") && renderCreateModelCard(models),
  ];
}
