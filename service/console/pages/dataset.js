/** @file A dataset's page: spectra, distributions, correlations, samples and lineage. */

import { buildBandPlot, buildSpectraPlot, fetchChart, renderChart } from "../components/charts.js";
import { renderDeleteButton } from "../components/confirm_dialog.js";
import { renderSamplesCard } from "../components/dataset_samples.js";
import {
  renderCrsField, renderDropZone, renderField, renderFieldGrid, renderForm, renderInput,
  renderSelect,
} from "../components/forms.js";
import {
  encodeUnitsAndMethods, renderMixMethodsChoice, renderSheetField, renderUnitAndMethodFields,
} from "../components/lab_value_fields.js";
import { createColumn, createNumberColumn, hideOnPhone, renderTable } from "../components/table.js";
import {
  renderActions, renderAsync, renderButton, renderCard, renderDownloadButton, renderLink,
  renderNote, renderPageHeader, renderTiles, renderWarnings,
} from "../components/widgets.js";
import { addQuery, downloadFile, encodePath, getJson, sendPost } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { appendUnit, formatCount, formatTime } from "../lib/format.js";

const INITIAL_CHART_COUNT = 24;

/** Renders the charts of the first `items`, and a button that renders all of them. */
function renderExpandableCharts(items, renderCharts) {
  const element = h("div");
  const showCharts = (limit) =>
    setChildren(
      element,
      renderCharts(items.slice(0, limit)),
      items.length > limit &&
        renderActions(
          renderButton(`Chart all ${formatCount(items.length)} properties`, () =>
            showCharts(Infinity),
          ),
        ),
    );
  return showCharts(INITIAL_CHART_COUNT);
}

function renderDistributionsCard(properties) {
  const columns = [
    createColumn("Property", (row) => appendUnit(row.name, row.unit)),
    properties.some((row) => row.method) &&
      hideOnPhone(createColumn("Method", (row) => row.method ?? "")),
    createNumberColumn("Values", (row) => row.count, formatCount),
    createNumberColumn("Missing", (row) => row.missing, formatCount),
    createNumberColumn("Below limit", (row) => row.below_limit, formatCount),
    properties.some((row) => row.above_limit) &&
      createNumberColumn("Above limit", (row) => row.above_limit, formatCount),
    ...Object.entries({
      minimum: "Min",
      median: "Median",
      maximum: "Max",
      mean: "Mean",
      sd: "SD",
      skewness: "Skewness",
    }).map(([key, name]) => createNumberColumn(name, (row) => row[key])),
  ];
  const renderHistogram = ({ name, unit, histogram: { edges, counts } }) =>
    renderChart({
      title: name,
      x_label: appendUnit(name, unit),
      y_label: "Samples",
      series: [{ kind: "bars", x: edges, y: counts }],
    });
  const propertiesWithValues = properties.filter((row) => row.histogram);
  const histograms = renderExpandableCharts(propertiesWithValues, (rows) =>
    h("div.small-charts", rows.map(renderHistogram)),
  );
  return renderCard("Properties", renderTable(columns, properties), histograms);
}

function renderCorrelationsCard(summary) {
  const names = Object.keys(summary.properties).filter((name) =>
    Object.hasOwn(summary.correlations, name),
  );
  const isTruncated = names.length < Object.keys(summary.properties).length;
  const renderHeatmap = (chartedNames) =>
    renderChart({
      kind: "heatmap",
      title: "Between properties",
      z_label: "Pearson’s r",
      diverging: true,
      rows: chartedNames,
      columns: chartedNames,
      z: chartedNames.map((row) => chartedNames.map((column) => summary.correlations[row][column])),
    });
  const matrix = names.length > 1 && renderExpandableCharts(names, renderHeatmap);
  const picker = renderSelect(null, names);
  const cuts = summary.gaps.map(([, end]) => summary.positions.indexOf(end));
  const renderBandChart = () =>
    fetchChart({
      ...buildBandPlot({ ...summary, cuts }, [summary.band_correlations[picker.value]]),
      title: `${picker.value} with each band`,
      y_label: "Pearson’s r",
      guides: [{ at: 0 }],
    });
  const bandChart = renderAsync(renderBandChart);
  picker.addEventListener("change", () => bandChart.render(renderBandChart));
  return renderCard(
    isTruncated
      ? `Correlations of the first ${formatCount(names.length)} properties`
      : "Correlations",
    h("div.charts", matrix, h("div", bandChart, renderFieldGrid(renderField("Property", picker)))),
  );
}

function renderLineageCard({ lineage: steps, parents }) {
  const renderParentLink = (id) =>
    getJson(encodePath`datasets/${id}`).then(
      ({ name }) => renderLink(encodePath`datasets/${id}`, name, ".button"),
      () => renderNote("A parent was deleted."),
    );
  return renderCard(
    "Lineage",
    h(
      "ol",
      steps.map((step) => h("li", step)),
    ),
    renderAsync(async () => renderActions(await Promise.all(parents.map(renderParentLink)))),
  );
}

function renderLaboratoryCards(route, { samples, properties }) {
  const downloadSampleList = (data) =>
    downloadFile(
      addQuery(`${route}/picks`, { ...Object.fromEntries(data), format: "csv" }),
      "picks.csv",
    );
  async function addLabValues(data, { navigate }) {
    navigate(
      encodePath`datasets/${(await sendPost(`${route}/references`, encodeUnitsAndMethods(data))).id}`,
    );
  }
  const analysedCount = Math.max(
    0,
    ...Object.values(properties).map((property) => property.samples),
  );
  const countInput = renderInput("count", {
    type: "number",
    min: 1,
    max: samples,
    value: Math.min(20, samples - analysedCount || samples),
    required: true,
  });
  return h(
    "div.charts",
    renderCard(
      "What to analyse first",
      renderNote(
        "A file for the laboratory: the samples without values that best cover the dataset.",
      ),
      renderForm(
        "Propose samples",
        downloadSampleList,
        renderFieldGrid(
          renderField("How many", countInput),
          renderField(
            "To be analysed for",
            renderSelect("target", [["", "Any"], ...Object.keys(properties)]),
          ),
        ),
      ),
    ),
    renderCard(
      "Add laboratory values",
      renderForm(
        "Add values",
        addLabValues,
        renderDropZone(
          "Laboratory values",
          "A table with sample ids. This makes a new dataset.",
          false,
        ),
        renderFieldGrid(
          renderUnitAndMethodFields(),
          renderField(
            "Column of ids",
            renderInput("id_column", { "data-codes": "ambiguous_id_column no_id_column" }),
          ),
          renderSheetField(),
          renderCrsField(),
          renderField("Name", renderInput("name", { placeholder: "Numbered" })),
          renderField("Reason", renderInput("reason"), "Optional. Kept in the lineage."),
        ),
        renderMixMethodsChoice(),
      ),
    ),
  );
}

export default async function renderDatasetPage([id]) {
  const route = encodePath`datasets/${id}`;
  const [dataset, summary] = await Promise.all([getJson(route), getJson(`${route}/summary`)]);
  const properties = Object.entries(summary.properties).map(([name, statistics]) => ({
    name,
    ...statistics,
  }));
  const otherColumns = Object.values(summary.other_columns).flat();
  const isDerived = dataset.parents.length > 0;
  return [
    renderPageHeader(
      dataset.name,
      `${isDerived ? "Derived" : "Uploaded"} ${formatTime(dataset.created_at)} by ${dataset.client}`,
      renderLink(encodePath`calibrate/${id}`, "Calibrate", ".button.primary"),
      renderLink(encodePath`compare/${id}`, "Compare recipes", ".button"),
      renderDownloadButton("Export", `${route}/export`),
      renderDeleteButton("this dataset", route, "datasets"),
    ),
    isDerived && renderLineageCard(dataset),
    renderCard(
      "Spectra",
      renderTiles([
        ["Samples", formatCount(dataset.samples)],
        ["Bands", formatCount(dataset.bands)],
        [
          "Range",
          [dataset.axis_range.map(formatCount).join(" to "), " ", h("small", dataset.axis_unit)],
        ],
        ["Properties", formatCount(properties.length)],
        ...(dataset.instrument ? [["Instrument", dataset.instrument]] : []),
      ]),
      dataset.warnings.length > 0 && [
        h("h3", "What the reader assumed or left out"),
        renderWarnings(dataset.warnings),
      ],
      renderAsync(async () =>
        fetchChart(buildSpectraPlot("As uploaded", await getJson(`${route}/spectra`))),
      ),
      otherColumns.length > 0 &&
        renderNote(`Columns that are not properties: ${otherColumns.join(", ")}.`),
    ),
    properties.length > 0 && [renderDistributionsCard(properties), renderCorrelationsCard(summary)],
    renderSamplesCard(dataset, summary),
    renderLaboratoryCards(route, dataset),
  ];
}
