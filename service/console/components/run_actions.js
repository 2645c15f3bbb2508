/** @file Cards for a run's next steps: select sites, calibrate on their cores, or predict. */

import { encodePath, getJson, hasRole, sendPost } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { buildSitesRoute } from "../map/field_view.js";
import {
  renderChoice, renderCrsField, renderDropZone, renderField, renderFieldGrid, renderForm,
  renderInput, renderModelField, renderModelNameField, renderSelect,
} from "./forms.js";
import { encodeUnitsAndMethods, renderUnitAndMethodFields } from "./lab_value_fields.js";
import { createColumn, createNumberColumn, renderTable } from "./table.js";
import { renderAsync, renderCard, renderDownloadButton, renderInlineNote } from "./widgets.js";

const DEFAULT_SITE_COUNT = 15;
const createCoordinateColumn = (name, axis) =>
  createNumberColumn(
    name,
    (site) => site.geometry.coordinates[axis],
    (value) => value.toFixed(6),
  );

const renderLayerField = (label, hint, value) =>
  renderField(
    label,
    renderInput("layer", { placeholder: "0-30", value, "data-codes": "layer_required" }),
    hint,
  );

export function renderSitesCard(route, run, proposal, fetchCached, buildPageRoute) {
  async function proposeSites(data, { navigate }) {
    const layer = data.get("layer") || null;
    await getJson(buildSitesRoute(route, { count: data.get("count"), seed: 0, layer }));
    navigate(buildPageRoute({ sites: data.get("count"), layer }));
  }
  const renderSitesDownloadButton = (text, format) =>
    renderDownloadButton(`Sites as ${text}`, buildSitesRoute(route, proposal, format));
  const columns = [
    createColumn("Site", (site) => site.properties.sample_id),
    createCoordinateColumn("Latitude", 1),
    createCoordinateColumn("Longitude", 0),
  ];
  const value = proposal?.count ?? Math.min(DEFAULT_SITE_COUNT, run.usable);
  const countInput = renderInput("count", {
    type: "number",
    min: 1,
    max: 500,
    required: true,
    value,
  });
  return renderCard(
    "Where to take cores",
    renderForm(
      "Propose sites",
      proposeSites,
      renderFieldGrid(
        renderField(
          "Sampling sites",
          countInput,
          "They are remembered, and each name keeps its position.",
        ),
        renderLayerField("Layer to sample", "Only for a run with several layers.", proposal?.layer),
      ),
    ),
    proposal && [
      h(
        "p.actions",
        renderSitesDownloadButton("CSV", "csv"),
        renderSitesDownloadButton("GPX", "gpx"),
        renderSitesDownloadButton("GeoJSON", "geojson"),
      ),
      h(
        "details",
        h("summary", "The proposed sites"),
        renderAsync(async () =>
          renderTable(columns, (await fetchCached(buildSitesRoute(route, proposal))).features),
        ),
      ),
    ],
  );
}

export function renderCoresCard(route, models) {
  async function submitCores(data, { navigate }) {
    if (!data.has("dataset_only"))
      return navigate(
        encodePath`jobs/${(await sendPost(`${route}/calibrations`, encodeUnitsAndMethods(data))).id}`,
      );
    for (const name of ["dataset_only", "model", "parent", "targets"]) data.delete(name);
    navigate(
      encodePath`datasets/${(await sendPost(`${route}/datasets`, encodeUnitsAndMethods(data))).id}`,
    );
  }
  const names = models.map((model) => model.name);
  const nameField = renderModelNameField("");
  const datasetOnlyChoice = renderChoice(
    "dataset_only",
    "yes",
    "Only make a dataset, to calibrate another way",
  );
  datasetOnlyChoice.addEventListener(
    "change",
    ({ target }) => (nameField.querySelector("input").disabled = target.checked),
  );
  const radius = renderInput("radius", {
    type: "number",
    step: "any",
    min: 0,
    placeholder: 10,
    "data-codes": "no_readings_near_sites",
  });
  return (
    hasRole("calibrate") &&
    renderCard(
      "Calibrate on the cores",
      renderForm(
        "Calibrate",
        submitCores,
        renderDropZone(
          "Laboratory values",
          "A table of values, with the sites’ names or coordinates",
          false,
        ),
        renderFieldGrid(
          nameField,
          renderField(
            "Library model",
            renderSelect("parent", [["", "None"], ...names]),
            "Used as far as the cores bear it out. Only its properties are predicted.",
          ),
          renderLayerField(
            "Layer of the cores",
            "If the run has several, and the table states none.",
          ),
          renderUnitAndMethodFields(),
        ),
        h(
          "details",
          h("summary", "More options ", renderInlineNote("properties, radius, coordinates")),
          renderFieldGrid(
            renderField(
              "Properties",
              renderInput("targets", { placeholder: "SOC, clay" }),
              "Default: all in the table.",
            ),
            renderField("Radius (m)", radius),
            renderField("Column of ids", renderInput("id_column")),
            renderCrsField(),
          ),
          h("div.choices", datasetOnlyChoice),
        ),
      ),
    )
  );
}

export function renderPredictCard(route, models, selectedModel) {
  const startPrediction = async (data, { navigate }) =>
    navigate(
      encodePath`jobs/${(await sendPost(`${route}/predictions`, Object.fromEntries(data))).id}`,
    );
  return (
    models.length > 0 &&
    renderCard(
      "Predict with a model",
      renderForm(
        "Predict",
        startPrediction,
        renderFieldGrid(
          renderModelField(models, selectedModel),
          renderField("Version", renderInput("version", { placeholder: "champion" })),
        ),
      ),
    )
  );
}
