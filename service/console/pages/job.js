/** @file A job's progress page, which redirects to the result when the job succeeds. */

import {
  renderActions, renderBadge, renderButton, renderCard, renderError, renderNote, renderPageHeader,
} from "../components/widgets.js";
import { addQuery, encodePath, getJson, sendPost, streamEvents } from "../lib/api.js";
import { h, setChildren } from "../lib/dom.js";
import { formatPercent, formatTime, humanizeName } from "../lib/format.js";
import { formatJobTitle } from "./jobs.js";

const RETRY_MS = 2000;

/** Returns the console route and the API route of a job's result. */
function getResultRoutes({
  test,
  replay,
  map,
  comparison,
  batch,
  run,
  prediction,
  model,
  version,
}) {
  const useForBoth = (route) => [route, route];
  if (test) return useForBoth(encodePath`tests/${test}`);
  if (replay) return useForBoth(encodePath`replays/${replay}`);
  if (map) return useForBoth(encodePath`maps/${map}`);
  if (comparison) return useForBoth(encodePath`comparisons/${comparison}`);
  if (batch) return useForBoth(encodePath`batches/${batch}`);
  if (run)
    return [addQuery(encodePath`runs/${run}`, { prediction }), encodePath`veris/runs/${run}`];
  return [encodePath`models/${model}/${version}`, encodePath`models/${model}/versions/${version}`];
}

export default async function renderJobPage([id], signal) {
  const route = encodePath`jobs/${id}`;
  let job = await getJson(route);
  const statusLine = h("p", { role: "status" });
  const progressBar = h("progress", { "aria-label": "Progress" });
  const cancelButton = renderActions(
    renderButton("Cancel", () => sendPost(`${route}/cancel`), ".danger"),
  );
  const messageArea = h("div");

  function renderProgress() {
    const stageText =
      job.status === "running" && ` ${humanizeName(job.stage)}: ${formatPercent(job.progress)}`;
    setChildren(statusLine, renderBadge(job.status), stageText);
    progressBar.value = job.progress;
    progressBar.hidden = cancelButton.hidden = Boolean(job.finished_at);
    setChildren(
      messageArea,
      job.status === "failed" && renderError(job.error.detail),
      job.compiling && renderNote("Compiling numerical kernels. This happens only once."),
      !job.finished_at &&
        renderNote("The work goes on if you leave. Its result opens here when it is done."),
    );
    if (job.result) openResult(...getResultRoutes(job.result));
  }

  async function openResult(consoleRoute, apiRoute) {
    const isDeleted = await getJson(apiRoute).then(
      () => false,
      (error) => error.status === 404,
    );
    if (isDeleted)
      setChildren(messageArea, renderNote("What this job made has been deleted since."));
    else if (!signal.aborted) location.replace(`#/${consoleRoute}`);
  }

  async function streamProgress() {
    while (!job.finished_at && !signal.aborted) {
      try {
        for await (job of streamEvents(`${route}/events`, signal)) renderProgress();
      } catch {
        setChildren(messageArea, renderNote("The connection was lost. Trying again…"));
      }
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  renderProgress();
  streamProgress();
  return [
    renderPageHeader(
      formatJobTitle(job),
      `Submitted ${formatTime(job.created_at)} by ${job.client}`,
    ),
    renderCard(null, statusLine, progressBar, messageArea, cancelButton),
  ];
}
