/** @file The Tests tab: test a version on an independent dataset. */

import {
  renderNoVersionNote, renderTestResultBadge, renderVersionField,
} from "../../components/agreement.js";
import { renderReasonField } from "../../components/confirm_dialog.js";
import { renderDatasetField, renderFieldGrid, renderForm } from "../../components/forms.js";
import {
  createColumn, createTimeColumn, hideOnPhone, renderPaginatedTable,
} from "../../components/table.js";
import { renderCard, renderLink, renderNote } from "../../components/widgets.js";
import { addQuery, encodePath, getAllItems, sendPost } from "../../lib/api.js";

const COLUMNS = [
  createColumn(
    "Dataset",
    (test) => test.dataset_name,
    (test) => renderLink(encodePath`tests/${test.id}`, test.dataset_name),
  ),
  createColumn("Version", (test) => test.version),
  createColumn("Result", (test) => (test.voided ? "voided" : test.result), renderTestResultBadge),
  hideOnPhone(createColumn("By", (test) => test.client)),
  hideOnPhone(createTimeColumn("Created", (test) => test.created_at)),
];

export default async function renderTestsTab(model) {
  if (!model.versions.length) return renderNoVersionNote();
  const datasets = await getAllItems("datasets");
  async function startTest(data, { navigate }) {
    const route = encodePath`models/${model.name}/versions/${data.get("version")}/tests`;
    const job = await sendPost(route, { dataset: data.get("dataset"), reason: data.get("reason") });
    navigate(encodePath`jobs/${job.id}`);
  }
  return [
    renderCard(
      "Test a version",
      renderNote("Its bias, SEP and slope are held to what its validation promised."),
      renderForm(
        "Run the test",
        startTest,
        renderFieldGrid(
          renderVersionField(model, model.versions.at(-1)),
          renderDatasetField(
            datasets,
            null,
            "At least 20 analysed soils that the version has not seen.",
          ),
          renderReasonField(),
        ),
      ),
    ),
    renderCard(
      "Tests",
      renderPaginatedTable(
        addQuery("tests", { model: model.name }),
        COLUMNS,
        "No version has been tested.",
      ),
    ),
  ];
}
