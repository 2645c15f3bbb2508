/** @file A comparison's leaderboards. */

import { renderChart } from "../components/charts.js";
import { renderDeleteButton } from "../components/confirm_dialog.js";
import { renderForm, renderModelNameField } from "../components/forms.js";
import { createColumn, createNumberColumn, hideOnPhone, renderTable } from "../components/table.js";
import {
  openDialog, renderBadge, renderButton, renderCard, renderInlineNote, renderNote, renderPageHeader,
} from "../components/widgets.js";
import { encodePath, getJson, sendPost } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { appendUnit, formatCount, formatNumber, formatTime } from "../lib/format.js";
import { formatPreprocessing, formatRecipe } from "../lib/recipes.js";

const getSelectorName = (row) => row.select ?? "all bands";
const getUniqueValues = (values) => [...new Set(values)];

function renderHeatmap(ranked, unit) {
  const rows = getUniqueValues(ranked.map(getSelectorName));
  const columns = getUniqueValues(ranked.map((row) => row.regress));
  const findBestRow = (select, regress) =>
    ranked.find((row) => getSelectorName(row) === select && row.regress === regress);
  return renderChart({
    kind: "heatmap",
    title: "Selector by regressor",
    note: "Each cell holds its best recipe. Lower is better, and the best is outlined.",
    z_label: appendUnit("Validation RMSE", unit),
    rows,
    columns,
    z: rows.map((select) =>
      columns.map((regress) => findBestRow(select, regress)?.validation.rmse ?? null),
    ),
    chosen: [0, 0],
  });
}

function renderLeaderboard(rows, unit, openRegisterDialog) {
  const ranked = rows.toSorted((a, b) => (a.rank ?? rows.length + 1) - (b.rank ?? rows.length + 1));
  const scored = ranked.filter((row) => row.validation);
  const recipes = rows.map((row) => row.recipe);
  const formatRowRecipe = (row) => formatRecipe(row.recipe, recipes);
  const preprocessingLabels = getUniqueValues(
    recipes.map((recipe) => formatPreprocessing(recipe, recipes)),
  );
  const renderRecipeCell = (row) => [
    h("b.recipe", formatRowRecipe(row)),
    " ",
    row.tied_with_best && renderBadge("good", row.rank === 1 ? "Best" : "Tied"),
    preprocessingLabels.length > 1 &&
      h("div", renderInlineNote(formatPreprocessing(row.recipe, recipes))),
    row.error && h("div.warning-text", row.error.detail),
  ];
  const columns = [
    hideOnPhone(createNumberColumn("Rank", (row) => row.rank, formatCount)),
    createColumn("Recipe", formatRowRecipe, renderRecipeCell),
    createNumberColumn(
      appendUnit("RMSE", unit),
      (row) => row.validation?.rmse,
      (rmse, row) => [
        formatNumber(rmse),
        h("div", renderInlineNote(row.rmse_interval?.map(formatNumber).join("–"))),
      ],
    ),
    hideOnPhone(createNumberColumn("R²", (row) => row.validation?.r2)),
    hideOnPhone(createNumberColumn("RPIQ", (row) => row.validation?.rpiq)),
    hideOnPhone(createNumberColumn("Tuning RMSE", (row) => row.tuning?.rmse)),
    hideOnPhone(createNumberColumn("Bands", (row) => row.bands, formatCount)),
    hideOnPhone(
      createNumberColumn(
        "Seconds",
        (row) => row.seconds,
        (seconds) => seconds.toFixed(1),
      ),
    ),
    createColumn(
      "",
      null,
      (row) =>
        !row.error && renderButton("Register", () => openRegisterDialog(row, formatRowRecipe(row))),
    ),
  ];
  return renderCard(
    rows[0].target,
    preprocessingLabels.length === 1 &&
      preprocessingLabels[0] !== "" &&
      renderNote(`Preprocessing: ${preprocessingLabels[0]}.`),
    renderNote(
      `Validation: ${scored[0]?.validation.scheme ?? rows[0].scheme.method}. Ranges are 95% intervals. “Tied” cannot be told from the best.`,
    ),
    renderTable(columns, ranked),
    scored.length > 1 && renderHeatmap(scored, unit),
  );
}

export default async function renderComparisonPage([id]) {
  const route = encodePath`comparisons/${id}`;
  const comparison = await getJson(route);
  const dataset = await getJson(encodePath`datasets/${comparison.dataset}`);
  function openRegisterDialog(row, recipeLabel) {
    async function registerRow(data, { navigate }) {
      const job = await sendPost(`${route}/rows/${row.row}/register`, Object.fromEntries(data));
      navigate(encodePath`jobs/${job.id}`);
    }
    const help = renderNote(`Calibrates ${row.target} with ${recipeLabel}.`);
    openDialog(
      "Register as a model",
      help,
      renderForm("Register", registerRow, renderModelNameField()),
    );
  }
  const leaderboards = Map.groupBy(comparison.rows, (row) =>
    JSON.stringify([row.target, row.scheme]),
  );
  return [
    renderPageHeader(
      "Leaderboard",
      `${dataset.name} · ${formatTime(comparison.created_at)}`,
      renderDeleteButton("this comparison", route, "comparisons"),
    ),
    [...leaderboards.values()].map((rows) =>
      renderLeaderboard(rows, dataset.properties[rows[0].target]?.unit, openRegisterDialog),
    ),
  ];
}
