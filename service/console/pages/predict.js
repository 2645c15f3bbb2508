/** @file The prediction form, and the search of stored results. */

import { addFileInspection } from "../components/file_inspection.js";
import {
  renderCrsField, renderField, renderFieldGrid, renderForm, renderIdPatternField, renderInput,
  renderModelField, renderReadingOptions, renderSelect, renderSignalField, renderSpectraDropZone,
} from "../components/forms.js";
import { createSampleColumn, renderFilterForm, renderPrediction } from "../components/results.js";
import {
  createColumn, createNumberColumn, createTimeColumn, hideOnPhone, renderPaginatedTable,
} from "../components/table.js";
import { renderBadge, renderCard, renderLink, renderPageHeader } from "../components/widgets.js";
import { addQuery, encodePath, getAllItems, getJson, sendPost } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { formatCount, formatPercent, formatTime } from "../lib/format.js";
import { renderNoModelMessage } from "./models.js";

const COVERAGE_OPTIONS = [0.5, 0.8, 0.9, 0.95, 0.99].map((coverage) => [
  coverage,
  formatPercent(coverage),
]);
const NO_SAMPLE_MESSAGE = "No stored result has such an id.";

async function submitBatch(data, { navigate }) {
  const [firstFile, ...otherFiles] = data.getAll("file");
  if (!data.has("name"))
    data.set(
      "name",
      otherFiles.length
        ? `${firstFile.name} and ${formatCount(otherFiles.length)} more`
        : firstFile.name,
    );
  const job = await sendPost("batches", data);
  sessionStorage.setItem("model", data.get("model"));
  navigate(encodePath`jobs/${job.id}`);
}

const formatVersions = ({ sources }) =>
  [...new Set(sources.map((source) => source.version))].join(" and ");

const hasSignal = ({ signals, standing_signals, addenda }) =>
  signals.length + standing_signals.length > 0 ||
  addenda.some(({ code }) => code === "later_signal");

const BATCH_COLUMNS = [
  createColumn(
    "Name",
    (row) => row.name,
    (row) => [
      renderLink(encodePath`batches/${row.id}`, row.name ?? "Unnamed"),
      hasSignal(row) && [" ", renderBadge("failed", "Out of control")],
    ],
  ),
  hideOnPhone(createColumn("Model", (row) => `${row.model}, version ${formatVersions(row)}`)),
  hideOnPhone(
    createColumn("Instrument", (row) =>
      row.sources.flatMap((source) => source.instrument ?? []).join(", "),
    ),
  ),
  createTimeColumn("Created", (row) => row.created_at),
  createNumberColumn(
    "OK",
    (row) => row.statuses.ok ?? 0,
    (ok, row) => `${formatCount(ok)} of ${formatCount(row.samples)}`,
  ),
];

const SAMPLE_COLUMNS = [
  createSampleColumn(true),
  createColumn("Values", null, ({ predictions }) =>
    h(
      "div.predictions",
      Object.entries(predictions).map((entry) => renderPrediction(...entry)),
    ),
  ),
  createColumn("Batch", null, (row) => [
    renderLink(
      addQuery(encodePath`batches/${row.batch}`, { sample: row.id }),
      row.batch_name ?? "Unnamed",
    ),
    h("div.note", `${row.model}, version ${row.version}`),
    h("div.note.nowrap", formatTime(row.created_at)),
  ]),
];

/** Renders the list of batches, or the samples that match the searched id. */
export function renderStoredResultsCard(pageSize) {
  const batches = renderPaginatedTable("batches", BATCH_COLUMNS, "No batch has such a name.", {
    pageSize,
  });
  const content = h("div", batches);
  function applySearch({ sample, search }) {
    history.replaceState({ sample, search }, "");
    const renderSamplesTable = () =>
      renderPaginatedTable(
        addQuery("results", { search: sample }),
        SAMPLE_COLUMNS,
        NO_SAMPLE_MESSAGE,
      );
    batchName.disabled = Boolean(sample);
    if (!sample) batches.setFilter({ search });
    setChildren(content, sample ? h("div.results.search-results", renderSamplesTable()) : batches);
  }
  const renderSearchInput = (name) =>
    renderInput(name, { type: "search", value: history.state?.[name] });
  const batchName = renderSearchInput("search");
  if (history.state) applySearch(history.state);
  return renderCard(
    "Earlier results",
    renderFilterForm(
      applySearch,
      renderFieldGrid(
        renderField("Find a sample", renderSearchInput("sample"), "By its id, in all batches."),
        renderField("Find a batch", batchName, "By its name."),
      ),
    ),
    content,
  );
}

/** Renders a text field that suggests the instrument names in use, as they must match exactly. */
function renderInstrumentField(models, batches) {
  const instrumentNames = new Set([
    ...models.flatMap((model) => Object.keys(model.instruments)),
    ...batches.flatMap(({ sources }) => sources.flatMap(({ instrument }) => instrument ?? [])),
  ]);
  const control = renderInput("instrument", {
    list: "instruments",
    autocomplete: "off",
    maxlength: 64,
  });
  const element = renderField("Instrument", control, "Its name, unless a column gives it.");
  const options = [...instrumentNames].map((value) => h("option", { value }));
  element.append(h("datalist", { id: "instruments" }, options));
  return element;
}

export default async function renderPredictPage([modelName]) {
  const [allModels, batches] = await Promise.all([
    getAllItems("models"),
    getJson("batches?limit=20"),
  ]);
  const models = allModels.filter((model) => model.versions.length);
  const header = renderPageHeader(
    "Predict",
    "Each value comes with an interval, and a status that says how far to trust it.",
  );
  if (!models.length) return [header, renderCard(null, renderNoModelMessage())];
  return [
    header,
    renderCard(
      null,
      addFileInspection(
        renderForm(
          "Predict",
          submitBatch,
          renderSpectraDropZone(),
          renderFieldGrid(
            renderModelField(models, modelName ?? sessionStorage.getItem("model")),
            renderSignalField(),
            renderInstrumentField(models, batches.items),
          ),
          renderReadingOptions(
            renderIdPatternField(),
            renderField("Interval", renderSelect("coverage", COVERAGE_OPTIONS, 0.9)),
            renderField(
              "Version",
              renderInput("version", { placeholder: "champion" }),
              "A number or an alias.",
            ),
            renderField("Name", renderInput("name"), "Such as an order number."),
            renderField("Sheet", renderInput("sheet"), "Of a workbook that has several."),
            renderCrsField(),
          ),
        ),
      ),
    ),
    batches.total > 0 && renderStoredResultsCard(),
  ];
}
