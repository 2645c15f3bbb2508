/** @file The start page: control signals, first steps, and recent batches and jobs. */

import { renderActiveSignals } from "../components/control_signals.js";
import { renderCard, renderLink, renderNote, renderPageHeader } from "../components/widgets.js";
import { getJson, hasRole } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { renderJobsTable } from "./jobs.js";
import { renderStoredResultsCard } from "./predict.js";

const RECENT_ROW_COUNT = 5;
const STEPS = [
  [
    "datasets",
    "calibrate",
    "Upload a library",
    "Spectra, with the laboratory’s values for the same samples.",
    "Upload a dataset",
  ],
  [
    "calibrate",
    "calibrate",
    "Calibrate",
    "Choose properties, and name the model. You get it with its report.",
    "Start a calibration",
  ],
  [
    "predict",
    "predict",
    "Predict",
    "Drop new spectra, and get each value with an interval and a status.",
    "Predict a file",
  ],
];

function renderFirstSteps(nextRoute) {
  const steps = STEPS.filter(([, role]) => hasRole(role)).map(
    ([route, , name, text, linkText], index) =>
      renderCard(
        hasRole("calibrate") ? `${index + 1}. ${name}` : name,
        renderNote(text),
        renderLink(route, linkText, route === nextRoute ? ".button.primary" : ".button"),
      ),
  );
  return h("div.steps", steps);
}

export default async function renderHomePage(_, signal) {
  const fetchCount = async (route) => (await getJson(`${route}?limit=1`)).total;
  const [datasetCount, modelCount, batchCount, jobCount, signals] = await Promise.all([
    hasRole("calibrate") && fetchCount("datasets"),
    ...["models", "batches", "jobs"].map(fetchCount),
    renderActiveSignals(),
  ]);
  const predictLink = batchCount > 0 && renderLink("predict", "Predict a file", ".button.primary");
  return [
    modelCount
      ? renderPageHeader("Overview", "From spectra to soil properties.", predictLink)
      : renderPageHeader(
          "Welcome to soilcal",
          "There is no model yet. Here is how to get to a prediction.",
        ),
    signals,
    batchCount
      ? renderStoredResultsCard(RECENT_ROW_COUNT)
      : renderFirstSteps(modelCount ? "predict" : datasetCount ? "calibrate" : "datasets"),
    jobCount > 0 && renderCard("Recent work", renderJobsTable(signal, RECENT_ROW_COUNT)),
  ];
}
