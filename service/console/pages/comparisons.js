/** @file The list of comparisons. */

import { createColumn, createTimeColumn, renderTable } from "../components/table.js";
import {
  renderCard, renderEmptyState, renderLink, renderPageHeader,
} from "../components/widgets.js";
import { encodePath, getAllItems } from "../lib/api.js";

export default async function renderComparisonsPage() {
  const [comparisons, datasets] = await Promise.all([
    getAllItems("comparisons"),
    getAllItems("datasets"),
  ]);
  const datasetNames = new Map(datasets.map(({ id, name }) => [id, name]));
  const formatTargets = (row) => row.spec.targets.join(", ");
  const columns = [
    createColumn("Properties", formatTargets, (row) =>
      renderLink(encodePath`comparisons/${row.id}`, formatTargets(row)),
    ),
    createColumn("Dataset", (row) => datasetNames.get(row.dataset)),
    createColumn("Grouped by", ({ spec }) => (spec.group_by ?? "Automatic") || "Nothing"),
    createTimeColumn("Finished", (row) => row.created_at),
  ];
  return [
    renderPageHeader(
      "Comparisons",
      "Which recipe suits your library best?",
      renderLink("compare", "New comparison", ".button.primary"),
    ),
    renderCard(
      null,
      comparisons.length
        ? renderTable(columns, comparisons)
        : renderEmptyState(
            "No comparison yet. One validates many recipes on the same splits, and ranks them.",
          ),
    ),
  ];
}
