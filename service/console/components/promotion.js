/** @file Buttons and dialogs that approve and promote a version. */

import { addQuery, encodePath, getJson, hasRole, sendPost, sendPut, session } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { openConfirmDialog, renderReasonField } from "./confirm_dialog.js";
import { renderField, renderForm, renderInput } from "./forms.js";
import {
  openDialog, renderActions, renderButton, renderError, renderNote, renderTabLink,
} from "./widgets.js";

const renderChangeList = (changes) =>
  changes.length
    ? h(
        "ul.changes",
        changes.map(({ message, disruptive }) => h("li", disruptive ? h("b", message) : message)),
      )
    : renderNote("Its properties, units and figures are the same.");

function renderPolicyViolations(name, violations) {
  const renderViolation = ({ code, message }) =>
    h(
      "li",
      message,
      " ",
      code.startsWith("test_") && renderTabLink(name, "tests", "Go to the tests"),
    );
  return renderError([
    h("b", "The policy holds it back."),
    h("ul", violations.map(renderViolation)),
  ]);
}

/** Asks which instrument a version is for, before it replaces another instrument's champion. */
function openInstrumentDialog(name, version, conflict, releaseForAll) {
  function replaceDialog(openNext) {
    element.close();
    return openNext();
  }
  const onSubmit = (data) =>
    replaceDialog(() => openPromotionDialog(name, version, data.get("instrument").trim()));
  const element = openDialog(
    `Which instrument is version ${version} for?`,
    h("p", conflict),
    renderForm(
      "Continue",
      onSubmit,
      renderField(
        "Instrument",
        renderInput("instrument", { required: true, maxlength: 64, pattern: ".*\\S.*" }),
        "As its scans name it. Other scans stay with the champion.",
      ),
    ),
    renderActions(renderButton("It is for all instruments", () => replaceDialog(releaseForAll))),
  );
}

/** Opens the dialog that promotes a version to champion, or assigns it to `instrument`. */
export async function openPromotionDialog(name, version, instrument = null) {
  const modelRoute = encodePath`models/${name}`;
  const preview = await getJson(
    addQuery(`${modelRoute}/versions/${version}/promotion`, { instrument }),
  );
  const { previous, changes, obstacles: violations, instrument_conflict: conflict } = preview;
  async function onSubmit(data, { refresh }) {
    const targetPath = instrument ? encodePath`instruments/${instrument}` : "aliases/champion";
    const confirmation = conflict ? { all_instruments: true } : {};
    await sendPut(`${modelRoute}/${targetPath}`, {
      version,
      reason: data.get("reason"),
      ...confirmation,
    });
    refresh();
  }
  const scopeText = instrument ? `scans from ${instrument}` : `predictions of ${name}`;
  const previousText = previous && previous !== version ? `, instead of version ${previous}` : "";
  const openReleaseDialog = () =>
    openDialog(
      `Release version ${version}?`,
      h("p", `It will answer all ${scopeText}${previousText}.`),
      renderChangeList(changes),
      violations.length
        ? renderPolicyViolations(name, violations)
        : renderForm("Release", onSubmit, renderReasonField(true)),
    );
  if (conflict && !violations.length)
    openInstrumentDialog(name, version, conflict, openReleaseDialog);
  else openReleaseDialog();
}

function renderApproveButton(name, version) {
  async function approveVersion(reason, { refresh }) {
    await sendPost(encodePath`models/${name}/versions/${version}/approvals`, { reason });
    refresh();
  }
  const effect = renderNote("You are its second person. It does not serve until it is promoted.");
  return renderButton("Approve", () =>
    openConfirmDialog(`Approve version ${version}?`, "Approve", approveVersion, effect),
  );
}

/** Renders the release buttons. For an adapted version, its instrument's button is primary. */
export function renderReleaseButtons({ name, aliases, instruments, policy }, versionResource) {
  const { version, client, approved_by, parent, instrument } = versionResource;
  if (!hasRole("calibrate") || version === aliases.champion) return null;
  const adaptedInstrument = parent && aliases.champion ? instrument : null;
  const isRollback = version < aliases.champion;
  const createPromoteHandler = (targetInstrument) => () =>
    openPromotionDialog(name, version, targetInstrument);
  const canApprove = !approved_by.length && client !== session.caller.client;
  return renderActions(
    adaptedInstrument &&
      instruments[adaptedInstrument] !== version &&
      renderButton(
        `Release for ${adaptedInstrument}`,
        createPromoteHandler(adaptedInstrument),
        ".primary",
      ),
    renderButton(
      isRollback && !adaptedInstrument ? "Roll back" : "Promote",
      createPromoteHandler(),
      adaptedInstrument || isRollback ? "" : ".primary",
    ),
    policy.require_second_person && canApprove && renderApproveButton(name, version),
  );
}
