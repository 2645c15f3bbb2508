/** @file The Versions tab: a model's versions side by side. */

import { renderReleaseButtons } from "../../components/promotion.js";
import {
  renderActions, renderBadge, renderCard, renderEmptyState, renderInlineNote, renderLink,
  renderNote,
} from "../../components/widgets.js";
import { addQuery, encodePath, getAllItems, hasRole } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { formatCount, formatNumber, formatTime } from "../../lib/format.js";
import { formatPreprocessing, formatRecipe } from "../../lib/recipes.js";

const renderVersionLink = (name, number, text = `Version ${number}`) =>
  renderLink(encodePath`models/${name}/${number}`, text, ".nowrap");

const renderAliasBadges = ({ aliases, instruments }) => [
  aliases.map((alias) => [renderBadge("champion", alias), " "]),
  instruments.map((instrument) => [renderBadge("champion", `for ${instrument}`), " "]),
];

/** Renders the parent version as a link, or as text if the version was imported. */
export function renderParentLink({ parent, origin }) {
  if (!parent) return null;
  const name = `${parent.model}, version ${parent.version}`;
  return origin ? name : renderVersionLink(parent.model, parent.version, name);
}

// Two versions' metrics for a property are comparable only if all of these keys are equal.
const COMPARISON_KEYS = {
  dataset: (version) => version.dataset ?? version.origin?.dataset,
  validation: (version) => JSON.stringify(version.validation),
  grouping: (version, name) => version.targets[name].grouped_by ?? version.group_by,
  unit: (version, name) => version.targets[name].unit,
};

function renderComparabilityWarning(version, referenceVersion, name) {
  const differing = Object.keys(COMPARISON_KEYS).filter(
    (key) => COMPARISON_KEYS[key](version, name) !== COMPARISON_KEYS[key](referenceVersion, name),
  );
  const text = `Not comparable with version ${referenceVersion.version}: other ${differing.join(", ")}.`;
  return differing.length > 0 && h("div.warning-text", text);
}

function renderTestSummary(tests) {
  const { passed, failed, inconclusive } = Object.groupBy(tests, (test) => test.result);
  if (failed) return renderBadge("failed", `Failed ${failed.length} of ${tests.length}`);
  if (passed) return renderBadge("ok", `Passed ${passed.length} of ${tests.length}`);
  return inconclusive && renderBadge("moderate", "Inconclusive");
}

/** Renders a row with one cell per version, or nothing if all cells are empty. */
function renderRow(label, versions, renderCell) {
  const cells = versions.map(renderCell);
  const headerCell = h("th", { scope: "row" }, label);
  const dataCells = cells.map((cell) => h("td", cell || (label && "–")));
  return cells.some(Boolean) && h("tr", headerCell, dataCells);
}

function renderPropertyRows(name, versions, champion) {
  const versionsWithTarget = versions.filter(({ targets }) => Object.hasOwn(targets, name));
  const referenceVersion =
    versionsWithTarget.find(({ version }) => version === champion) ?? versionsWithTarget[0];
  const renderMetricRow = (label, renderCell) =>
    renderRow(
      label,
      versions,
      (version) =>
        versionsWithTarget.includes(version) && renderCell(version.targets[name], version),
    );
  return h(
    "tbody",
    renderMetricRow(name, ({ verdict }) => renderBadge(verdict.category)),
    renderMetricRow(renderInlineNote("RMSE"), ({ validation, unit }, version) => [
      [h("b", formatNumber(validation.rmse)), " ", unit],
      renderComparabilityWarning(version, referenceVersion, name),
    ]),
    renderMetricRow(
      renderInlineNote("RMSE at a known site"),
      ({ known_site_validation: knownSiteMetrics, unit }) =>
        knownSiteMetrics && [formatNumber(knownSiteMetrics.rmse), " ", unit],
    ),
    renderMetricRow(renderInlineNote("R²"), ({ validation }) => formatNumber(validation.r2)),
    renderMetricRow(renderInlineNote("Validation"), ({ samples, validation }) =>
      renderInlineNote(`${formatCount(samples)} samples, ${validation.scheme}`),
    ),
    renderMetricRow(renderInlineNote("Tests"), ({ tests }) =>
      renderTestSummary(Object.values(tests)),
    ),
    renderMetricRow(
      renderInlineNote("Grouped by"),
      ({ grouped_by }, { group_by }) => grouped_by ?? group_by,
    ),
  );
}

function renderVersionsTable(model, versions, datasets) {
  const renderAttributeRow = (label, renderCell) =>
    renderRow(renderInlineNote(label), versions, renderCell);
  const recipes = versions.map((version) => version.recipe);
  const names = new Set(versions.flatMap((version) => Object.keys(version.targets)));
  const renderSource = ({ dataset, origin }) =>
    origin
      ? `Imported: ${origin.model}, version ${origin.version}`
      : datasets.has(dataset) && renderLink(encodePath`datasets/${dataset}`, datasets.get(dataset));
  const attributeRows = h(
    "tbody",
    renderRow("", versions, (version) => [
      renderVersionLink(model.name, version.version),
      " ",
      renderAliasBadges(version),
    ]),
    renderRow("", versions, (version) => renderReleaseButtons(model, version)),
    renderAttributeRow("Created", ({ created_at, client }) => [
      formatTime(created_at),
      client && h("div.note", `by ${client}`),
    ]),
    renderAttributeRow("Approved by", ({ approved_by }) => approved_by.join(", ")),
    renderAttributeRow("Adapted from", renderParentLink),
    renderAttributeRow("Dataset", renderSource),
    renderAttributeRow("Instrument", ({ instrument }) => instrument),
    renderAttributeRow("Recipe", ({ recipe }) => formatRecipe(recipe, recipes)),
    renderAttributeRow("Preprocessing", ({ recipe }) => formatPreprocessing(recipe, recipes)),
  );
  const properties = [...names].map((name) =>
    renderPropertyRows(name, versions, model.aliases.champion),
  );
  return h("div.scroll", h("table.versions", attributeRows, properties));
}

export default async function renderVersionsTab(model) {
  const [versions, datasets] = await Promise.all([
    getAllItems(encodePath`models/${model.name}/versions`),
    hasRole("calibrate") ? getAllItems("datasets") : [],
  ]);
  const renderCalibrateLink = (text, classes) =>
    hasRole("calibrate") && renderLink(addQuery("calibrate", { model: model.name }), text, classes);
  if (!versions.length)
    return renderCard(
      null,
      renderEmptyState(renderCalibrateLink("Calibrate its first version", ".button.primary")),
    );
  return renderCard(
    null,
    !model.aliases.champion &&
      renderNote("No version is the champion, so none answers by default."),
    renderVersionsTable(model, versions, new Map(datasets.map(({ id, name }) => [id, name]))),
    renderActions(renderCalibrateLink("Calibrate another version", ".button")),
  );
}
