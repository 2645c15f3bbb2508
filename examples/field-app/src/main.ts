/** The entry point: connects the three forms to downloading, predicting and uploading. */

import { createApiClient } from "./api.ts";
import { downloadModel } from "./download.ts";
import { getPosition } from "./position.ts";
import { type Predictor, loadPredictor, predictSpectrum } from "./predictor.ts";
import { readScanFile } from "./scan_file.ts";
import type { AxisUnit, Signal } from "./spectrum.ts";
import { type QueuedScan, enqueueScans, listScans, openDatabase } from "./storage.ts";
import { uploadQueue } from "./sync.ts";
import { formatError, getElement, handleSubmit, renderScans, setText } from "./view.ts";

const SYNC_INTERVAL_MS = 30_000;

const modelPanel = getElement("#model-panel", HTMLDetailsElement);
const scanForm = getElement("#scan-form", HTMLFormElement);
const syncForm = getElement("#sync-form", HTMLFormElement);
const serverUrlInput = getElement("#server-url", HTMLInputElement);
const apiKeyInput = getElement("#api-key", HTMLInputElement);
const modelNameInput = getElement("#model-name", HTMLInputElement);
const fileInput = getElement("#scan-file", HTMLInputElement);

const database = await openDatabase().catch((error) => {
  showAppError(error);
  throw error;
});
let predictor: Predictor | undefined;

function showAppError(error: unknown): void {
  setText("#app-error", formatError(error));
}

async function refreshScans(): Promise<void> {
  renderScans(...(await listScans(database)));
}

function requestSync(): void {
  if (navigator.onLine) syncForm.requestSubmit();
}

async function activatePredictor(newPredictor: Predictor): Promise<void> {
  const oldPredictor = predictor;
  predictor = newPredictor;
  const { model, version } = predictor.metadata;
  setText("#model-summary", `${model}, version ${version}`);
  modelPanel.open = false;
  scanForm.hidden = false;
  await oldPredictor?.session.release();
}

async function installModel(showProgress: (text: string) => void): Promise<void> {
  const connection = {
    serverUrl: serverUrlInput.value.replace(/\/+$/, ""),
    apiKey: apiKeyInput.value.trim(),
  };
  const previous = await database.get("connection", "current");
  const isSameServer = previous?.serverUrl === connection.serverUrl;
  if (!isSameServer && (await database.count("queue")) > 0) {
    if (!confirm(`The queued scans will be uploaded to ${connection.serverUrl}. Continue?`)) return;
  }
  // A replacement key must reach the queue even if the model may no longer be downloaded.
  if (isSameServer) await database.put("connection", connection, "current");

  showProgress("Downloading…");
  const model = await downloadModel(
    createApiClient(connection),
    database,
    modelNameInput.value.trim(),
    (receivedBytes) => showProgress(`Downloading… ${Math.ceil(receivedBytes / 1000)} kB`),
  );
  // Load the file before storing it, so that a damaged one never replaces a working model.
  const newPredictor = await loadPredictor(model);
  await database.put("connection", connection, "current");
  await database.put("model", model, "current");
  await activatePredictor(newPredictor);
  // Without persistence, a browser that is low on disk space may delete the queue.
  void navigator.storage.persist();
  requestSync();
}

async function predictFile(showProgress: (text: string) => void): Promise<void> {
  const [file, activePredictor] = [fileInput.files?.[0], predictor];
  if (!file || !activePredictor) return;
  const rows = await readScanFile(file, {
    signal: getElement("#signal", HTMLSelectElement).value as Signal,
    axisUnit: getElement("#axis-unit", HTMLSelectElement).value as AxisUnit,
  });
  const { model, version, coverage } = activePredictor.metadata;
  const scans: Omit<QueuedScan, "position">[] = [];
  for (const row of rows) {
    const predictions = await predictSpectrum(activePredictor, row.spectrum);
    const identity = { idempotencyKey: crypto.randomUUID(), createdAt: new Date() };
    scans.push({ ...row, ...identity, model, version, coverage, predictions });
  }
  showProgress("Waiting for the position…");
  const position = await getPosition();
  await enqueueScans(
    database,
    scans.map((scan) => ({ ...scan, position })),
  );
  fileInput.value = "";
  await refreshScans();
  requestSync();
}

async function syncScans(showProgress: (text: string) => void): Promise<void> {
  const connection = await database.get("connection", "current");
  if (connection && (await database.count("queue")) > 0) {
    showProgress("Uploading…");
    await uploadQueue(createApiClient(connection), database, refreshScans);
  }
}

async function restoreState(): Promise<void> {
  const connection = await database.get("connection", "current");
  const model = await database.get("model", "current");
  serverUrlInput.value = connection?.serverUrl ?? "";
  apiKeyInput.value = connection?.apiKey ?? "";
  modelNameInput.value = model?.metadata.model ?? "";
  modelPanel.open = !model;
  await refreshScans();
  requestSync();
  if (model) await activatePredictor(await loadPredictor(model));
}

async function registerServiceWorker(): Promise<void> {
  if (!isSecureContext) throw new Error("This app needs HTTPS, or a localhost address.");
  // The registration of an earlier visit stays active if this call fails offline.
  void navigator.serviceWorker.ready.then(() => setText("#offline-state", "Works offline"));
  await navigator.serviceWorker.register("service_worker.js");
}

handleSubmit(getElement("#model-form", HTMLFormElement), installModel);
handleSubmit(scanForm, predictFile);
handleSubmit(syncForm, syncScans);
addEventListener("online", requestSync);
// A weak connection can recover without an `online` event.
setInterval(requestSync, SYNC_INTERVAL_MS);
registerServiceWorker().catch(showAppError);
restoreState().catch(showAppError);
