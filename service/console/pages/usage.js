/** @file The usage page: disk space, and each client's quotas. */

import { createColumn, createNumberColumn, renderTable } from "../components/table.js";
import {
  renderCard, renderError, renderNote, renderPageHeader, renderTiles,
} from "../components/widgets.js";
import { getJson } from "../lib/api.js";
import { formatCount } from "../lib/format.js";

const BYTE_UNITS = ["bytes", "kB", "MB", "GB", "TB"];
const DISK_FULL_MESSAGE =
  "The disk is full, so nothing new can be stored. Predictions remain available. " +
  "Delete batches, runs or datasets that are no longer needed.";

function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), BYTE_UNITS.length - 1);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${BYTE_UNITS[power]}`;
}

const COLUMNS = [
  createColumn("Client", (quota) => quota.client),
  createNumberColumn(
    "Jobs",
    (quota) => quota.jobs,
    (jobs, quota) => `${formatCount(jobs)} of ${formatCount(quota.max_jobs)}`,
  ),
  createNumberColumn("Stored", (quota) => quota.stored_bytes, formatBytes),
  createNumberColumn("Storage quota", (quota) => quota.max_stored_bytes, formatBytes),
];

export default async function renderUsagePage() {
  const { clients, disk } = await getJson("usage");
  return [
    renderPageHeader("Usage", "What is queued and stored, against each client’s limits."),
    disk && disk.free_bytes <= disk.reserve_bytes && renderError(DISK_FULL_MESSAGE),
    disk &&
      renderCard(
        "Disk",
        renderTiles([
          ["Size", formatBytes(disk.total_bytes)],
          ["Free", formatBytes(disk.free_bytes)],
          ["Kept in reserve", formatBytes(disk.reserve_bytes)],
        ]),
      ),
    renderCard(
      "Clients",
      renderTable(COLUMNS, clients),
      renderNote("Jobs are those that are queued or running. Past a limit, new work is refused."),
    ),
  ];
}
