/** @file A map's page: the raster, field means, zones, rates and the field report. */

import { renderDeleteButton } from "../components/confirm_dialog.js";
import { renderField, renderFieldGrid, renderInput } from "../components/forms.js";
import { createColumn, createNumberColumn, renderTable } from "../components/table.js";
import {
  renderActions, renderButton, renderCard, renderDownloadButton, renderInlineNote, renderLink,
  renderNote, renderPageHeader, renderTiles, renderWarnings,
} from "../components/widgets.js";
import { addQuery, downloadFile, encodePath, getJson, sendRequest } from "../lib/api.js";
import { h, parseHtml } from "../lib/dom.js";
import {
  appendUnit, formatCount, formatNumber, formatPercent, formatTime, humanizeName,
} from "../lib/format.js";
import { buildSitesRoute, renderFieldView } from "../map/field_view.js";

const renderInterval = (value, lower, upper) => [
  h("b", value),
  h("div", renderInlineNote(`${lower} to ${upper}`)),
];
const renderMean = (mean) =>
  renderInterval(mean.reported, mean.reported_lower, mean.reported_upper);
const renderStock = ({ stock }) =>
  renderInterval(...[stock.mean, stock.lower, stock.upper].map(formatNumber));

/** Returns `[header, render]` for each property's mean, and for its stock if it has one. */
const listMeanColumns = ({ targets }) =>
  Object.entries(targets).flatMap(([name, target]) => [
    [appendUnit(name, target.unit), (region) => renderMean(region.targets[name])],
    ...(target.stock
      ? [[`${name} stock (t/ha)`, (region) => renderStock(region.targets[name])]]
      : []),
  ]);

function renderMeansCard(map) {
  const coreCount = Math.min(...Object.values(map.targets).map((target) => target.cores));
  const counts = Object.entries(map.readings).filter(([, total]) => total);
  return renderCard(
    "The field’s means",
    renderTiles(listMeanColumns(map).map(([header, render]) => [header, render(map)])),
    renderNote(
      `Weighted by area, with ${formatPercent(map.coverage)} intervals that include the calibration’s error. `,
      coreCount
        ? `They rest on ${formatCount(coreCount)} cores from this field.`
        : "Calibrating on cores from this field would narrow them.",
    ),
    Object.entries(map.targets).map(
      ([name, { stock_basis: basis }]) =>
        basis &&
        renderNote(
          `${name} stock: depth ${basis.depth}.`,
          basis.bulk_density && ` Bulk density: ${basis.bulk_density}.`,
        ),
    ),
    renderNote(
      "Readings: ",
      counts
        .map(([name, total]) => `${humanizeName(name).toLowerCase()} ${formatCount(total)}`)
        .join(" · "),
    ),
    renderWarnings(map.warnings),
  );
}

function renderZonesCard(map, route, searchParams, view) {
  const initialRates = searchParams.get("rates")?.split(",") ?? [];
  const rates = map.zones.map(({ zone }) =>
    h("input.rate", {
      type: "number",
      step: "any",
      min: 0,
      value: initialRates[zone - 1],
      "aria-label": `Rate of zone ${zone}`,
    }),
  );
  const unit = renderInput("rate_unit", {
    placeholder: "kg/ha",
    maxlength: 32,
    value: searchParams.get("rate_unit"),
  });
  function readRates() {
    const invalidIndex = rates.findIndex((rate) => rate.value === "" || !rate.validity.valid);
    if (rates.every((rate) => rate.value === "" && rate.validity.valid)) return {};
    if (invalidIndex >= 0)
      throw new Error(`Zone ${invalidIndex + 1} needs a rate from 0 up. 0 spreads nothing.`);
    return { rates: rates.map((rate) => rate.value).join(), rate_unit: unit.value };
  }
  const renderZonesDownloadButton = (text, format) =>
    renderButton(text, () => downloadFile(addQuery(`${route}/zones`, { format, ...readRates() })));
  const columns = [
    createColumn("Zone", null, ({ zone }) =>
      renderButton(zone, () => view.zoomToZone(zone), "", `Show zone ${zone}`),
    ),
    createColumn("Rate", null, (zone) => rates[zone.zone - 1], "number"),
    createNumberColumn("Area (ha)", (zone) => zone.area_ha),
    ...listMeanColumns(map).map(([header, render]) => createColumn(header, null, render, "number")),
  ];
  return renderCard(
    "Zones",
    renderTable(columns, map.zones),
    renderFieldGrid(
      renderField(
        "Unit of the rates",
        unit,
        "The rates are yours: soilcal gives no agronomic advice.",
      ),
    ),
    renderActions(
      renderZonesDownloadButton("Zones as shapefile", "shapefile"),
      renderZonesDownloadButton("Zones as GeoJSON", "geojson"),
      renderButton("Field report", ({ navigate: go }) =>
        go(addQuery(route, { view: "report", ...readRates() })),
      ),
    ),
  );
}

async function renderReport(map, route, searchParams) {
  const rates = { rates: searchParams.get("rates"), rate_unit: searchParams.get("rate_unit") };
  const report = addQuery(`${route}/report`, rates);
  return [
    renderPageHeader(
      `${map.name}: field report`,
      [
        `${formatNumber(map.area_ha)} ha · ${formatTime(map.created_at)} · `,
        renderLink(addQuery(route, rates), "Back to the map"),
      ],
      renderDownloadButton("Save report", report, `field-${map.id}.html`),
      renderButton("Print", () => print()),
    ),
    parseHtml(await (await sendRequest(report)).text()).querySelector("article"),
  ];
}

/** Returns the API route of the map's sites, and the console route of its run or newest batch. */
async function loadSourceRoutes({ run, prediction, batches }) {
  if (!run) return [null, encodePath`batches/${batches.at(-1)}`];
  const route = encodePath`veris/runs/${run}`;
  const [proposal] = (await getJson(route)).proposals;
  return [
    proposal && buildSitesRoute(route, proposal),
    addQuery(encodePath`runs/${run}`, { prediction }),
  ];
}

function formatSourceLabel({ run, batches }) {
  if (run) return "Its run";
  return batches.length > 1 ? `The newest of its ${formatCount(batches.length)} batches` : "Its batch";
}

export default async function renderMapPage([id], _, searchParams) {
  const route = encodePath`maps/${id}`;
  const map = await getJson(route);
  if (searchParams.get("view") === "report") return renderReport(map, route, searchParams);
  const [sites, sourceRoute] = await loadSourceRoutes(map);
  const variables = Object.entries(map.targets).flatMap(([key, { unit }]) => [
    { key, label: appendUnit(key, unit) },
    { key, errors: true, label: appendUnit(`${key}, standard error`, unit) },
  ]);
  const view = renderFieldView(
    { map: route, readings: `${route}/readings`, sites, layer: map.options.layer },
    variables,
  );
  return [
    renderPageHeader(
      `Map of ${map.name}`,
      [
        `${formatNumber(map.area_ha)} ha · ${map.model}, version ${map.version} · `,
        map.layer && `layer ${map.layer} · `,
        renderLink(sourceRoute, formatSourceLabel(map)),
      ],
      renderButton("Download GeoTIFF", () =>
        downloadFile(addQuery(`${route}/raster`, { target: view.getSelectedVariable().key })),
      ),
      renderDeleteButton("this map", route, sourceRoute),
    ),
    renderCard(null, view),
    renderMeansCard(map),
    renderZonesCard(map, route, searchParams, view),
  ];
}
