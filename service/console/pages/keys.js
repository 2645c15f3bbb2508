/** @file The API keys page. */

import { openConfirmDialog, renderReasonField } from "../components/confirm_dialog.js";
import {
  renderField, renderFieldGrid, renderForm, renderInput, renderSelect,
} from "../components/forms.js";
import {
  createColumn, createTimeColumn, hideOnPhone, renderPaginatedTable,
} from "../components/table.js";
import {
  renderBadge, renderButton, renderCard, renderInlineNote, renderNote, renderPageHeader,
} from "../components/widgets.js";
import { addQuery, encodePath, sendDelete, sendPost, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatTime } from "../lib/format.js";

const ROLE_OPTIONS = [
  ["predict", "predict: use models"],
  ["calibrate", "calibrate: also make them"],
  ["admin", "admin: also keys and deletion"],
];

const isCurrentKey = (key) => key.id === session.caller.key_id;
const formatKeyLabel = ({ label, ending, id }) =>
  [label, ending ? `ends in ${ending}` : `id ${id}`].filter(Boolean).join(" · ");

function renderRevokeButton(key) {
  async function revokeKey(reason, { refresh }) {
    await sendDelete(addQuery(encodePath`keys/${key.id}`, { reason }));
    refresh();
  }
  const effect = isCurrentKey(key) ? "You will be signed out." : "It stops working at once.";
  const explanation = [h("p", `${key.role} · ${formatKeyLabel(key)}`), renderNote(effect)];
  const confirmRevocation = () =>
    openConfirmDialog(`Revoke this key of ${key.client}?`, "Revoke key", revokeKey, explanation);
  return renderButton("Revoke", confirmRevocation, ".danger");
}

const COLUMNS = [
  createColumn(
    "Client",
    (key) => key.client,
    (key) => [
      key.client,
      " ",
      isCurrentKey(key) && renderBadge("ok", "You"),
      h("div", renderInlineNote(formatKeyLabel(key))),
    ],
  ),
  createColumn("Role", (key) => key.role),
  hideOnPhone(createTimeColumn("Created", (key) => key.created_at)),
  createColumn("", null, (key) =>
    key.revoked_at
      ? renderInlineNote(`Revoked ${formatTime(key.revoked_at)}`)
      : renderRevokeButton(key),
  ),
];

export default function renderKeysPage() {
  const list = renderPaginatedTable("keys", COLUMNS);
  const client = renderInput("client", { required: true, maxlength: 100 });
  async function createKey(data, { showSuccess }) {
    const created = await sendPost("keys", Object.fromEntries(data));
    client.form.reset();
    const warning = `Copy this key of ${created.client} now. It is not shown again: `;
    showSuccess(h("p.notice", warning, h("code", created.key)));
    await list.reload();
  }
  return [
    renderPageHeader("Keys", "Give each app or person a key of their own."),
    renderCard(
      "New key",
      renderForm(
        "Make key",
        createKey,
        renderFieldGrid(
          renderField("Client", client, "Keys of one client share its results."),
          renderField("Role", renderSelect("role", ROLE_OPTIONS)),
          renderField(
            "Label",
            renderInput("label", { maxlength: 100 }),
            "Where it is used, such as “bench PC”.",
          ),
          renderReasonField(),
        ),
      ),
    ),
    renderCard("All keys", list),
  ];
}
