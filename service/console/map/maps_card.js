/** @file The list of a run's or batch's maps, and the form that creates one. */

import {
  renderField, renderFieldGrid, renderForm, renderInput, renderSelect,
} from "../components/forms.js";
import {
  createColumn, createNumberColumn, createTimeColumn, hideOnPhone, renderPaginatedTable,
} from "../components/table.js";
import { renderCard, renderInlineNote, renderLink } from "../components/widgets.js";
import { addQuery, encodePath, sendPost } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatCount, formatTime } from "../lib/format.js";

const renderNumberInput = (name, attributes = {}) =>
  renderInput(name, { type: "number", step: "any", min: 0, ...attributes });

const COLUMNS = [
  {
    ...createTimeColumn("Created", (map) => map.created_at),
    render: (map) => renderLink(encodePath`maps/${map.id}`, formatTime(map.created_at)),
  },
  createColumn("Model", (map) => `${map.model}, version ${map.version}`),
  createNumberColumn("Zones", (map) => map.zones.length, formatCount),
  hideOnPhone(createNumberColumn("Area (ha)", (map) => map.area_ha)),
];

function renderMapOptions(targets) {
  const boundary = renderInput("boundary", {
    type: "file",
    multiple: true,
    "data-codes": "bad_boundary outside_boundary too_many_corners boundary_too_complex",
  });
  return [
    renderFieldGrid(
      renderField("Boundary", boundary, "GeoJSON or a zipped shapefile. Default: the surveyed area."),
      renderField(
        "Zones",
        renderNumberInput("zones", { step: 1, min: 1, max: 30, placeholder: 3 }),
      ),
      renderField("Zones follow", renderSelect("zone_by", [["", "All properties"], ...targets])),
      renderField(
        "Layer",
        renderInput("layer", { "data-codes": "layer_required" }),
        "If there are several depths: one range, such as 0-30, or a label.",
      ),
    ),
    h(
      "details",
      h("summary", "More options ", renderInlineNote("cell size, year, least area, carbon stock")),
      renderFieldGrid(
        renderField(
          "Cell size (m)",
          renderNumberInput("cell_size"),
          "Default: from the reading spacing.",
        ),
        renderField(
          "Year",
          renderNumberInput("year", { step: 1, "data-codes": "year_required" }),
          "If the samples are from several years.",
        ),
        renderField("Least area of a zone (ha)", renderNumberInput("least_area")),
        renderField(
          "Depth (cm)",
          renderNumberInput("depth_cm", { "data-codes": "depth_required depth_conflict" }),
          "For carbon in t/ha: the sampled thickness, if the samples state no depth.",
        ),
        renderField(
          "Bulk density (g/cm³)",
          renderNumberInput("bulk_density", { "data-codes": "bulk_density_required" }),
          "Used where none is measured or predicted.",
        ),
        renderField("Carbon", renderSelect("carbon", [["", "By its name"], ...targets])),
      ),
    ),
  ];
}

/** Renders the form and the list of maps. `submitJob(data)` posts the form's fields. */
function renderMapsContent(filter, submitJob, ...fields) {
  async function createMap(data, { navigate }) {
    navigate(encodePath`jobs/${(await submitJob(data)).id}`);
  }
  return [
    renderForm("Make map", createMap, fields),
    renderPaginatedTable(addQuery("maps", filter), COLUMNS, "No map has been made yet."),
  ];
}

/** Renders a run's card. `targets` are the property names of its `prediction`. */
export function renderRunMapsCard(id, targets, prediction) {
  function submitJob(data) {
    data.set("prediction", prediction);
    return sendPost(encodePath`veris/runs/${id}/maps`, data);
  }
  return renderCard(
    "Maps and zones",
    renderMapsContent({ run: id }, submitJob, renderMapOptions(targets)),
  );
}

/** Renders the batches of `batch`'s model, with checkboxes that change the set `selectedIds`. */
function renderBatchPicker(batch, selectedIds) {
  const renderCheckbox = ({ id, name }) =>
    h(
      "label",
      h("input", {
        type: "checkbox",
        checked: selectedIds.has(id),
        disabled: id === batch.id,
        onchange: () => selectedIds.delete(id) || selectedIds.add(id),
      }),
      " ",
      name ?? "Unnamed",
    );
  const columns = [
    createColumn("Batch", null, renderCheckbox),
    createTimeColumn("Created", (row) => row.created_at),
    hideOnPhone(createNumberColumn("Samples", (row) => row.samples, formatCount)),
  ];
  const list = h("div");
  const ontoggle = () =>
    list.firstChild ??
    list.append(renderPaginatedTable(addQuery("batches", { model: batch.model }), columns));
  const summary = h("summary", "Add other batches ", renderInlineNote("of the same field"));
  return h("details", { ontoggle }, summary, list);
}

/** Renders a batch's card, which can also map it together with other batches of its model. */
export function renderBatchMapsCard(batch) {
  const selectedIds = new Set([batch.id]);
  function submitJob(data) {
    data.set("batches", [...selectedIds].join());
    return sendPost("maps", data);
  }
  const content = renderMapsContent(
    { batch: batch.id },
    submitJob,
    renderBatchPicker(batch, selectedIds),
    renderMapOptions(Object.keys(batch.units)),
  );
  const summary = h("summary", "Maps and zones ", renderInlineNote("of samples with positions"));
  return renderCard(null, h("details", summary, content));
}
