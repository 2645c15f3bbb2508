/** @file A run's page: its map, predictions, cores and next steps. */

import { renderDeleteButton } from "../components/confirm_dialog.js";
import { renderField, renderFieldGrid, renderSelect } from "../components/forms.js";
import { renderStatusCounts } from "../components/results.js";
import { renderCoresCard, renderPredictCard, renderSitesCard } from "../components/run_actions.js";
import { createColumn, createNumberColumn, renderTable } from "../components/table.js";
import {
  renderAsync, renderCard, renderDownloadButton, renderNote, renderPageHeader, renderWarnings,
} from "../components/widgets.js";
import { addQuery, encodePath, getAllItems, getJson } from "../lib/api.js";
import { h, navigate } from "../lib/dom.js";
import { appendUnit, formatCount, formatPercent, formatTime, humanizeName } from "../lib/format.js";
import { buildSitesRoute, createCachedFetcher, renderFieldView } from "../map/field_view.js";
import { renderRunMapsCard } from "../map/maps_card.js";

/** Lists the variables that can colour the map: predicted properties, then numeric columns. */
function listMapVariables(run, units, { properties }) {
  const numericColumns = Object.keys(run.columns).filter((name) => run.columns[name]);
  const variables = [
    ...Object.entries(units).map(([key, unit]) => ({ key, label: appendUnit(key, unit) })),
    // The export appends an underscore to a column that has the name of a predicted property.
    ...numericColumns.map((name) => ({
      key: `${name}_` in properties ? `${name}_` : name,
      label: `${name}, from the file`,
    })),
  ];
  return variables.length ? variables : [{ key: "", label: "Position only" }];
}

function renderPredictionSelect(run, selected, buildPageRoute) {
  const formatPrediction = (prediction) =>
    `${prediction.model}, version ${prediction.version}${prediction.cores ? ", with position" : ""} · ${formatTime(prediction.created_at)}`;
  const control = renderSelect(
    null,
    run.predictions.map((prediction) => [prediction.id, formatPrediction(prediction)]),
    selected.id,
  );
  control.addEventListener("change", () => navigate(buildPageRoute({ prediction: control.value })));
  return renderFieldGrid(renderField("Prediction", control));
}

/** Renders one row per core and reason, with the properties whose model excluded that core. */
function renderExcludedCores(cores) {
  const entries = Object.entries(cores).flatMap(([target, findings]) =>
    findings.left_out.map((core) => ({ ...core, target })),
  );
  const rows = [...Map.groupBy(entries, ({ id, reason }) => JSON.stringify([id, reason])).values()];
  const columns = [
    createColumn("Core", ([core]) => core.id),
    createColumn("Properties", (group) => group.map((core) => core.target).join(", ")),
    createColumn("Reason", ([core]) => core.reason),
  ];
  return rows.length > 0 && renderCard("Cores left out", renderTable(columns, rows));
}

function renderCoreDiagnostics({ cores, units }) {
  const columns = [
    createColumn("Property", ([name]) => appendUnit(name, units[name])),
    createNumberColumn("Cores", ([, diagnostics]) => diagnostics.cores, formatCount),
    createNumberColumn("Error", ([, diagnostics]) => diagnostics.rmse),
    createNumberColumn("From spectra alone", ([, diagnostics]) => diagnostics.spectra_rmse),
    createNumberColumn(
      "Chance that position helps",
      ([, diagnostics]) => diagnostics.position,
      formatPercent,
    ),
    createNumberColumn(
      "That conductivity does",
      ([, diagnostics]) => diagnostics.conductivity,
      formatPercent,
    ),
  ];
  return renderCard(
    "What the cores showed",
    renderTable(columns, Object.entries(cores)),
    renderNote(
      "Errors are the RMSE of held-out cores. Position and conductivity count only as far as those bear them out.",
    ),
  );
}

export default async function renderRunPage([id], _, searchParams) {
  const route = encodePath`veris/runs/${id}`;
  const [run, models] = await Promise.all([getJson(route), getAllItems("models")]);
  const requestedId = searchParams.get("prediction");
  const selected = run.predictions.find(
    (prediction) => !requestedId || prediction.id === requestedId,
  );
  if (requestedId && !selected) throw new Error("This run has no such prediction.");
  // Pin the displayed prediction, as a newer one may be created while the page is open.
  const predictionQuery = { prediction: selected?.id ?? "none" };
  const pointsRoute = addQuery(`${route}/points`, predictionQuery);
  const sites = searchParams.get("sites");
  const layer = searchParams.get("layer") ?? "";
  const proposal = run.proposals.find(
    (candidate) =>
      !sites || (`${candidate.count}` === sites && !candidate.seed && candidate.layer === layer),
  );
  const buildPageRoute = (changes) =>
    addQuery(encodePath`runs/${id}`, {
      prediction: selected?.id,
      sites,
      layer: layer || null,
      ...changes,
    });
  const fetchCached = createCachedFetcher();
  async function renderMap() {
    const [firstFeature] = (await fetchCached(pointsRoute)).features;
    const routes = {
      readings: pointsRoute,
      legend: addQuery(`${route}/legend`, predictionQuery),
      sites: proposal && buildSitesRoute(route, proposal),
    };
    return renderFieldView(
      routes,
      listMapVariables(run, selected?.units ?? {}, firstFeature),
      fetchCached,
    );
  }
  const problemCounts = Object.entries(run.problems).map(
    ([code, total]) => ` ${humanizeName(code)}: ${formatCount(total)}.`,
  );
  return [
    renderPageHeader(
      run.name,
      `${formatCount(run.readings)} readings · ${formatTime(run.created_at)}`,
      renderDownloadButton("Download GeoJSON", addQuery(pointsRoute, { format: "geojson" })),
      renderDownloadButton("Download CSV", addQuery(pointsRoute, { format: "csv" })),
      renderDeleteButton("this run", route, "runs", "Its predictions, sites and maps go with it."),
    ),
    renderCard(
      selected
        ? `Predicted by ${selected.model}, version ${selected.version}`
        : "Not predicted yet",
      run.predictions.length > 1 && renderPredictionSelect(run, selected, buildPageRoute),
      selected
        ? renderStatusCounts({ ...selected, reasons: {} })
        : renderNote(`${formatCount(run.usable)} readings are usable.`, problemCounts),
      renderWarnings(run.warnings),
      renderAsync(renderMap),
    ),
    selected?.cores && renderCoreDiagnostics(selected),
    selected?.cores && renderExcludedCores(selected.cores),
    selected && renderRunMapsCard(id, Object.keys(selected.units), selected.id),
    h(
      "div.charts",
      renderSitesCard(route, run, proposal, fetchCached, buildPageRoute),
      renderPredictCard(route, models, selected?.model),
    ),
    renderCoresCard(route, models),
  ];
}
