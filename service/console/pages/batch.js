/** @file A batch's page: results, LIMS exports, maps and the printable report. */

import { renderDeleteButton } from "../components/confirm_dialog.js";
import {
  renderChoice, renderField, renderFieldGrid, renderFieldset, renderInput, renderSelect,
} from "../components/forms.js";
import {
  createPredictionColumn, createSampleColumn, renderFilterForm, renderStatusCounts,
} from "../components/results.js";
import { createColumn, renderPaginatedTable } from "../components/table.js";
import {
  renderActions, renderAsync, renderBadge, renderButton, renderCard, renderDownloadButton,
  renderError, renderInlineNote, renderLink, renderNote, renderPageHeader, renderTabLink,
  renderWarnings,
} from "../components/widgets.js";
import { addQuery, downloadFile, encodePath, getJson, hasRole, sendRequest } from "../lib/api.js";
import { h, parseHtml } from "../lib/dom.js";
import { formatCount, formatPercent, formatTime, humanizeName } from "../lib/format.js";
import { renderBatchMapsCard } from "../map/maps_card.js";

const LIMS_FORMATS = { modus: "MODUS", senaite: "SENAITE" };
// `renderSignalAlert` shows these warnings, with links.
const SIGNAL_WARNINGS = ["control_signal", "standing_signal"];
const HELD_BACK_COLUMNS = [
  createColumn("Sample", null, (row) => [h("b", row.id), " ", renderBadge(row.status)], "sample"),
  createColumn("Left out", null, (row) => row.properties.join(", ")),
  createColumn("Why", null, (row) => row.message),
];

const renderVersionLinks = ({ model, sources }) =>
  [...Map.groupBy(sources, ({ version }) => version)].map(([version, versionSources]) => {
    const instruments = versionSources.flatMap(({ instrument }) => instrument ?? []).join(", ");
    const versionLink = renderLink(
      encodePath`models/${model}/${version}`,
      `${model}, version ${version}`,
    );
    return [versionLink, instruments && ` for ${instruments}`, " · "];
  });

function renderResultsCard(batch, searchParams) {
  const statuses = Object.keys(batch.statuses).filter((status) => batch.statuses[status]);
  const list = renderPaginatedTable(
    addQuery("results", { batch: batch.id }),
    [
      createSampleColumn(batch.sources.length > 1),
      ...Object.entries(batch.units).map(createPredictionColumn),
    ],
    "No sample of this batch fits.",
  );
  const sampleId = searchParams.get("sample");
  if (sampleId) list.setFilter({ search: sampleId });
  return renderCard(
    "Results",
    renderStatusCounts(batch),
    renderWarnings(batch.warnings.filter(({ code }) => !SIGNAL_WARNINGS.includes(code))),
    renderFilterForm(
      list.setFilter,
      h(
        "div.fields.compact",
        renderField("Find a sample", renderInput("search", { type: "search", value: sampleId })),
        renderField(
          "Status",
          renderSelect("status", [
            ["", "Any"],
            ...statuses.map((status) => [status, humanizeName(status)]),
          ]),
        ),
      ),
    ),
    renderNote(`Below each value is its ${formatPercent(batch.coverage)} interval.`),
    h("div.results", list),
  );
}

async function renderHeldBack(route, batch, label) {
  const { total } = await getJson(addQuery(route, { limit: 1 }));
  if (!total) return renderNote(`The ${label} file has every value.`);
  const summary = `The ${label} file holds back ${formatCount(total)} of ${formatCount(batch.samples)} samples`;
  const list = h("div.results");
  const ontoggle = () =>
    list.firstChild ?? list.append(renderPaginatedTable(route, HELD_BACK_COLUMNS));
  return h("details", { ontoggle }, h("summary", summary), list);
}

function renderLimsExportCard(route, batch) {
  const names = Object.keys(batch.units);
  const buildExportRoute = (resource, format) => {
    const isRelevant = (name) => resource === "results" || ["include", "property"].includes(name);
    const entries = [...new FormData(options)].filter(([name, value]) => value && isRelevant(name));
    return `${route}/${resource}?${new URLSearchParams([["format", format], ...entries])}`;
  };
  const renderHeldBackLists = () =>
    Promise.all(
      Object.entries(LIMS_FORMATS).map(([format, label]) =>
        renderHeldBack(buildExportRoute("held-back", format), batch, label),
      ),
    );
  const properties = names.map((name) => renderChoice("property", name, name, true));
  const options = renderFilterForm(
    () => heldBackLists.render(renderHeldBackLists),
    h("div.choices", renderChoice("include", "caution", "Include values that call for caution")),
    h(
      "details",
      h("summary", "More options ", renderInlineNote("properties, laboratory, keywords")),
      names.length > 1 && renderFieldset("Properties", h("div.choices", properties)),
      renderFieldGrid(
        renderField("Laboratory", renderInput("lab_name"), "Its name, for MODUS."),
        renderField("Collected on", renderInput("collected", { type: "date" }), "For MODUS."),
        renderField("Keywords", renderInput("keywords"), "For SENAITE, as SOC:TotalC,clay:Clay."),
      ),
    ),
  );
  const heldBackLists = renderAsync(renderHeldBackLists);
  return renderCard(
    "Files for a LIMS",
    renderNote("These formats have no place for a status, so they get only plain OK values."),
    options,
    heldBackLists,
    renderActions(
      Object.entries(LIMS_FORMATS).map(([format, label]) =>
        renderButton(label, () => downloadFile(buildExportRoute("results", format))),
      ),
    ),
  );
}

const renderSignalItem = ({ message, check_soil }) =>
  h(
    "li",
    message,
    " ",
    hasRole("calibrate") && renderLink(encodePath`check-soils/${check_soil}`, "Charts"),
  );

const renderSignalAlert = (title, signals) =>
  signals.length > 0 &&
  renderError([
    h("b", title),
    h(
      "ul",
      [...new Map(signals.map((scan) => [scan.message, scan])).values()].map(renderSignalItem),
    ),
  ]);

const renderAddendum = ({ created_at, message }) =>
  h("li", `${formatTime(created_at)}: ${message}`);

async function renderReport(route, title) {
  const page = parseHtml(await (await sendRequest(`${route}/report`)).text());
  return [
    renderPageHeader(
      title,
      null,
      renderButton("Print", () => print(), ".primary"),
      renderDownloadButton("Save report", `${route}/report`),
      renderLink(route, "Back to the batch", ".button"),
    ),
    page.querySelector("article"),
  ];
}

export default async function renderBatchPage([id], _, searchParams) {
  const route = encodePath`batches/${id}`;
  const batch = await getJson(route);
  const title = batch.name ?? "Predictions";
  if (searchParams.has("report")) return renderReport(route, title);
  return [
    renderPageHeader(
      title,
      [renderVersionLinks(batch), formatTime(batch.created_at)],
      renderDownloadButton("Download CSV", `${route}/results?format=csv`),
      renderDownloadButton("Download GeoJSON", `${route}/results?format=geojson`),
      renderLink(`${route}?report`, "Report", ".button"),
      hasRole("calibrate") &&
        renderTabLink(batch.model, "laboratory", "Add laboratory values", ".button", { batch: id }),
      renderDeleteButton("these results", route, "predict"),
    ),
    renderSignalAlert(
      "A check soil is out of control. Check the instrument before you issue these.",
      batch.signals,
    ),
    renderSignalAlert(
      "An earlier check soil’s signal stood when this batch ended. Check the instrument.",
      batch.standing_signals,
    ),
    batch.addenda.length > 0 &&
      renderCard(
        "Addenda",
        renderNote("Events after this batch ended. Its results and files are as they were issued."),
        h("ul.notice", batch.addenda.map(renderAddendum)),
      ),
    renderResultsCard(batch, searchParams),
    renderLimsExportCard(route, batch),
    renderBatchMapsCard(batch),
  ];
}
