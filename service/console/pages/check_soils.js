/** @file The list of check soils, and one check soil's control charts. */

import { fetchChart } from "../components/charts.js";
import {
  openConfirmDialog, renderDeleteButton, renderReasonField,
} from "../components/confirm_dialog.js";
import { renderActiveSignals } from "../components/control_signals.js";
import { renderField, renderFieldGrid, renderForm, renderInput } from "../components/forms.js";
import { createColumn, createTimeColumn, renderPaginatedTable } from "../components/table.js";
import {
  renderActions, renderAsync, renderButton, renderCard, renderEmptyState, renderLink, renderNote,
  renderPageHeader,
} from "../components/widgets.js";
import {
  addQuery, encodePath, getAllItems, getJson, sendPost, sendPut, session,
} from "../lib/api.js";
import { h } from "../lib/dom.js";
import { appendUnit, humanizeName } from "../lib/format.js";

const MAX_CHARTED_SCANS = 100;
const SIGNAL_COLUMNS = [
  createColumn("Signal", (scan) => scan.message),
  createColumn("Client", (scan) => scan.client),
  createColumn("Batch", null, (scan) => renderLink(encodePath`batches/${scan.batch}`, "Open")),
  createTimeColumn("When", (scan) => scan.time),
];

async function renderControlChart({ id, quantity, unit, model, version, limits }) {
  const { items, total } = await getJson(
    addQuery("control/scans", { chart: id, limit: MAX_CHARTED_SCANS }),
  );
  const scans = items.map((scan, index) => ({ ...scan, x: total - index })).toReversed();
  const buildSeries = (seriesScans, style) => ({
    x: seriesScans.map((scan) => scan.x),
    y: seriesScans.map((scan) => scan.value),
    ...style,
  });
  const buildPoints = (hasSignal, style) =>
    buildSeries(
      scans.filter((scan) => scan.value !== null && Boolean(scan.rule) === hasSignal),
      { kind: "points", ...style },
    );
  const guides = limits && [
    ...[0, limits.warning, -limits.warning, -limits.action].map((offset) => ({
      at: limits.centre + offset,
    })),
    { at: limits.centre + limits.action, label: "action" },
  ];
  return fetchChart({
    title: model ? `${quantity}, by ${model} version ${version}` : humanizeName(quantity),
    note: limits ? `Limits from ${limits.scans} scans.` : "Limits are set after five scans.",
    x_label: "Scan",
    y_label: appendUnit(model ? quantity : "Absorbance", unit),
    series: [
      buildSeries(scans, { tone: "gray" }),
      buildPoints(false),
      buildPoints(true, { tone: "orange" }),
    ],
    guides: guides ?? [],
  });
}

const parseClients = (text) => (text ?? "").split(",").flatMap((name) => name.trim() || []);

const renderClientsField = (attributes, help = "") =>
  renderField(
    "Clients",
    renderInput("clients", { autocomplete: "off", ...attributes }),
    `The clients that scan it, separated by commas. They share its charts. ${help}`,
  );

function renderRestartButton({ check_soil, instrument }, label, explanation) {
  async function restartChart(reason, { refresh }) {
    await sendPost("control/restarts", { check_soil, instrument, reason });
    refresh();
  }
  return renderActions(
    renderButton(label, () =>
      openConfirmDialog(`${label}?`, "Restart", restartChart, renderNote(explanation)),
    ),
  );
}

function renderInstrumentCard(charts) {
  const explanation = "After a repair or a new lamp. The next scans on this instrument set them.";
  return renderCard(
    charts[0].instrument ?? "Unnamed instrument",
    h(
      "div.charts",
      charts.map((chart) => renderAsync(() => renderControlChart(chart))),
    ),
    renderRestartButton(charts[0], "Set new limits", explanation),
  );
}

function renderClientsCard({ id, clients }) {
  async function saveClients(data, { refresh }) {
    const body = { clients: parseClients(data.get("clients")), reason: data.get("reason") };
    await sendPut(encodePath`check-soils/${id}`, body);
    refresh();
  }
  const clientNames = renderClientsField({ required: true, value: clients.join(", ") });
  return renderCard(
    "Who scans it",
    renderForm("Save the clients", saveClients, renderFieldGrid(clientNames, renderReasonField())),
  );
}

async function renderActiveSoil(soil) {
  const { id } = soil;
  const charts = await getAllItems(addQuery("control/charts", { check_soil: id }));
  const groups = Map.groupBy(charts, (chart) => chart.instrument);
  const warning = "Later samples with this id are ordinary ones. Its signals stay on record.";
  return [
    renderPageHeader(
      `Check soil ${id}`,
      "The lines are the centre, and the warning and action limits. Orange scans broke a run rule.",
      renderDeleteButton(
        `the check soil ${id}`,
        encodePath`check-soils/${id}`,
        "check-soils",
        warning,
      ),
    ),
    charts.length
      ? [...groups.values()].map(renderInstrumentCard)
      : renderEmptyState(`Charts begin with the next batch that holds a sample ${id}.`),
    renderClientsCard(soil),
  ];
}

async function renderRemovedSoil(id) {
  const signals = await getAllItems(
    addQuery("control/signals", { check_soil: id, standing: true }),
  );
  const groups = Map.groupBy(signals, (signal) => signal.instrument);
  const explanation = "After the instrument was checked. The signal stays on record.";
  return [
    renderPageHeader(`Check soil ${id}`, "This id is not a check soil now."),
    [...groups.values()].map(([signal]) =>
      renderCard(
        signal.instrument ?? "Unnamed instrument",
        renderNote(signal.message),
        renderRestartButton(signal, "Clear the signal", explanation),
      ),
    ),
  ];
}

async function renderCheckSoil(id) {
  const soil = (await getAllItems("check-soils")).find((candidate) => candidate.id === id);
  return [
    await (soil ? renderActiveSoil(soil) : renderRemovedSoil(id)),
    renderCard(
      "Signals",
      renderPaginatedTable(
        addQuery("control/signals", { check_soil: id }),
        SIGNAL_COLUMNS,
        "None.",
      ),
    ),
  ];
}

export default async function renderCheckSoilsPage([id]) {
  if (id) return renderCheckSoil(id);
  async function addCheckSoil(data, { refresh }) {
    const clients = parseClients(data.get("clients"));
    const body = { clients: clients.length ? clients : null, reason: data.get("reason") };
    await sendPut(encodePath`check-soils/${data.get("sample_id").trim()}`, body);
    refresh();
  }
  const columns = [
    createColumn("Sample id", null, (soil) =>
      renderLink(encodePath`check-soils/${soil.id}`, soil.id),
    ),
    createColumn("Clients", null, (soil) => soil.clients.join(", ")),
    createTimeColumn("Since", (soil) => soil.created_at),
  ];
  const sampleIdInput = renderInput("sample_id", {
    required: true,
    maxlength: 255,
    pattern: ".*\\S.*",
  });
  return [
    renderPageHeader(
      "Check soils",
      "Scan one with each day’s batch, and see when an instrument moves.",
    ),
    await renderActiveSignals(),
    renderCard(null, renderPaginatedTable("check-soils", columns, "There is no check soil yet.")),
    renderCard(
      "Add a check soil",
      renderForm(
        "Add",
        addCheckSoil,
        renderFieldGrid(
          renderField(
            "Sample id",
            sampleIdInput,
            "It is never counted in tests, monitoring or datasets.",
          ),
          renderClientsField(
            { placeholder: session.caller.client },
            "Leave it empty for your own.",
          ),
          renderReasonField(),
        ),
      ),
    ),
  ];
}
