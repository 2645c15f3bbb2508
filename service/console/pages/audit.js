/** @file The audit log page. */

import { renderAuditTable } from "../components/audit_table.js";
import { renderField, renderInput, renderSelect } from "../components/forms.js";
import { parseDateRange, renderDateRangeFields } from "../components/result_filters.js";
import { renderFilterForm } from "../components/results.js";
import { renderButton, renderCard, renderPageHeader } from "../components/widgets.js";
import { h } from "../lib/dom.js";

const ACTION_OPTIONS = [
  ["", "Everything"],
  ["*_moved", "Promotions"],
  ["version_approved", "Approvals"],
  ["version_tested", "Tests"],
  ["policy_set", "Policies"],
  ["offline_set", "Offline use"],
  ["reporting_set", "Reporting rules"],
  ["*_corrected", "Corrected values"],
  ["check_soil_*", "Check soils"],
  ["*_deleted", "Deletions"],
  ["key_*", "Keys"],
];

export default function renderAuditPage() {
  const auditTable = renderAuditTable();
  const filters = renderFilterForm(
    (values) => auditTable.setFilter({ ...values, ...parseDateRange(new FormData(filters)) }),
    h(
      "div.fields.compact",
      renderField("What", renderSelect("action", ACTION_OPTIONS)),
      renderField("Model", renderInput("model")),
      renderField("Sample", renderInput("subject")),
      renderField("By", renderInput("client")),
      renderDateRangeFields(),
    ),
  );
  return [
    renderPageHeader(
      "Audit log",
      "Who decided or corrected what, when and why. No entry can be changed.",
      renderButton("Print", () => print()),
    ),
    renderCard(null, filters, auditTable),
  ];
}
