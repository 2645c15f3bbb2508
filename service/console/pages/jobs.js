/** @file The list of jobs. */

import {
  createColumn, createTimeColumn, hideOnPhone, renderPaginatedTable,
} from "../components/table.js";
import { renderBadge, renderCard, renderLink, renderPageHeader } from "../components/widgets.js";
import { encodePath } from "../lib/api.js";
import { formatPercent, humanizeName } from "../lib/format.js";

export function formatJobTitle({ kind, spec }) {
  const model = spec.version ? `${spec.model}, version ${spec.version}` : spec.model;
  const subject = [spec.name, model, spec.targets?.join(", ")];
  return [humanizeName(kind), ...subject.filter((part) => part && typeof part === "string")].join(
    " · ",
  );
}

const renderStatusBadge = (job) =>
  renderBadge(
    job.status,
    job.status === "running" ? `Running, ${formatPercent(job.progress)}` : undefined,
  );

const COLUMNS = [
  createColumn("Job", null, (job) => renderLink(encodePath`jobs/${job.id}`, formatJobTitle(job))),
  createColumn("Status", null, renderStatusBadge),
  hideOnPhone(createColumn("Client", null, (job) => job.client)),
  hideOnPhone({ ...createTimeColumn("Submitted", (job) => job.created_at), getValue: null }),
];

/** Renders a table of jobs that polls for changes until `signal` aborts. */
export const renderJobsTable = (signal, pageSize) =>
  renderPaginatedTable("jobs", COLUMNS, "Calibrations, tests and predictions will appear here.", {
    pageSize,
    pollSignal: signal,
  });

export default function renderJobsPage(_, signal) {
  return [
    renderPageHeader(
      "Jobs",
      "Work goes on when you close this page.",
      renderLink("usage", "Usage and limits", ".button"),
    ),
    renderCard(null, renderJobsTable(signal)),
  ];
}
