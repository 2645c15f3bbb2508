/** @file The Release tab: serving versions, the release policy, offline use and the history. */

import { renderAuditTable } from "../../components/audit_table.js";
import { openConfirmDialog, renderReasonField } from "../../components/confirm_dialog.js";
import {
  renderChoice, renderField, renderFieldGrid, renderFieldset, renderForm, renderInput, renderSelect,
} from "../../components/forms.js";
import { renderOfflineCard } from "../../components/offline.js";
import { openPromotionDialog } from "../../components/promotion.js";
import { createColumn, renderTable } from "../../components/table.js";
import { renderButton, renderCard, renderLink, renderNote } from "../../components/widgets.js";
import { addQuery, encodePath, hasRole, sendDelete, sendPut } from "../../lib/api.js";
import { h } from "../../lib/dom.js";

const REQUIREMENT_LABELS = {
  require_test: "A passed test",
  require_second_person: "A second person’s approval",
  require_reason: "A reason",
};

export const renderPolicyFields = (policy = {}) => [
  renderFieldset(
    "A version serves only with",
    h(
      "div.choices",
      Object.entries(REQUIREMENT_LABELS).map(([name, label]) =>
        renderChoice(name, "on", label, policy[name]),
      ),
    ),
  ),
  renderFieldGrid(renderReasonField()),
];

export function savePolicy(name, data) {
  const requirements = Object.keys(REQUIREMENT_LABELS).map((requirement) => [
    requirement,
    data.has(requirement),
  ]);
  const policy = { ...Object.fromEntries(requirements), reason: data.get("reason") };
  return sendPut(encodePath`models/${name}/policy`, policy);
}

function renderWithdrawButton(model, { kind, name }) {
  async function withdrawVersion(reason, { refresh }) {
    await sendDelete(addQuery(encodePath`models/${model.name}/${kind}/${name}`, { reason }));
    refresh();
  }
  const effect = renderNote(
    kind === "aliases"
      ? "Predictions that ask for this alias will be refused."
      : "This instrument’s scans will go to the champion.",
  );
  const confirmWithdrawal = () =>
    openConfirmDialog(`Withdraw ${name}?`, "Withdraw", withdrawVersion, effect);
  return hasRole("admin") && renderButton("Withdraw", confirmWithdrawal, ".danger");
}

function renderServingTable(model) {
  const rows = ["aliases", "instruments"].flatMap((kind) =>
    Object.entries(model[kind]).map(([name, version]) => ({ kind, name, version })),
  );
  const columns = [
    createColumn("For", null, ({ kind, name }) =>
      kind === "aliases" ? name : `Scans from ${name}`,
    ),
    createColumn("Version", null, ({ version }) =>
      renderLink(encodePath`models/${model.name}/${version}`, `Version ${version}`),
    ),
    createColumn("", null, (row) => renderWithdrawButton(model, row)),
  ];
  return rows.length ? renderTable(columns, rows) : renderNote("Nothing is released yet.");
}

function renderAssignmentForm({ name, versions }) {
  const options = versions.toReversed().map((number) => [number, `Version ${number}`]);
  const onSubmit = (data) =>
    openPromotionDialog(name, Number(data.get("version")), data.get("instrument").trim());
  const instrument = renderInput("instrument", {
    required: true,
    maxlength: 64,
    pattern: ".*\\S.*",
  });
  return h(
    "details",
    h("summary", "Give an instrument its own version"),
    renderForm(
      "Assign",
      onSubmit,
      renderFieldGrid(
        renderField("Instrument", instrument, "Its name, exactly as its scans give it."),
        renderField(
          "Version",
          renderSelect("version", options),
          "Usually one that was adapted for it.",
        ),
      ),
    ),
  );
}

export default function renderReleaseTab(model) {
  const auditTable = renderAuditTable({ model: model.name });
  async function submitPolicy(data, { showSuccess }) {
    await savePolicy(model.name, data);
    showSuccess(renderNote("Saved. What serves already goes on serving."));
    await auditTable.reload();
  }
  return [
    renderCard(
      "Serving",
      renderServingTable(model),
      model.versions.length > 0 && renderAssignmentForm(model),
    ),
    renderCard(
      "Policy",
      renderNote("It holds for every alias and instrument. Only an admin may drop a requirement."),
      renderForm("Save policy", submitPolicy, renderPolicyFields(model.policy)),
    ),
    renderOfflineCard(model, () => auditTable.reload()),
    renderCard("History", auditTable),
  ];
}
