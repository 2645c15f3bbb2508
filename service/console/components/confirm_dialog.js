/** @file Confirmation dialogs that ask for the reason to record in the audit log. */

import { addQuery, hasRole, sendDelete } from "../lib/api.js";
import { renderField, renderForm, renderInput } from "./forms.js";
import { openDialog, renderButton, renderNote } from "./widgets.js";

export const renderReasonField = (required = false) =>
  renderField(
    "Reason",
    renderInput("reason", { required, maxlength: 1000, autocomplete: "off" }),
    "Kept in the audit log.",
  );

/** Opens a dialog that calls `onConfirm(reason, page)` on submit. An empty reason is null. */
export function openConfirmDialog(title, submitLabel, onConfirm, ...explanation) {
  const submit = (data, page) => onConfirm(data.get("reason"), page);
  openDialog(title, explanation, renderForm(submitLabel, submit, renderReasonField()));
}

/** Renders an admin-only button that deletes the API's `route`, then opens `redirectRoute`. */
export function renderDeleteButton(
  resourceLabel,
  route,
  redirectRoute,
  warning = "This cannot be undone.",
) {
  async function deleteResource(reason, { navigate }) {
    await sendDelete(addQuery(route, { reason }));
    navigate(redirectRoute);
  }
  const confirmDeletion = () =>
    openConfirmDialog(
      `Delete ${resourceLabel}?`,
      "Delete for good",
      deleteResource,
      renderNote(warning),
    );
  return hasRole("admin") && renderButton("Delete", confirmDeletion, ".danger");
}
