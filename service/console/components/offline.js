/** @file The ONNX download dialog, and the setting that lets field apps download a model. */

import { downloadFile, encodePath, sendPut } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { renderReasonField } from "./confirm_dialog.js";
import { renderChoice, renderFieldGrid, renderForm } from "./forms.js";
import { openDialog, renderCard, renderNote } from "./widgets.js";

const FILE_CONTENTS =
  "An ONNX file computes values, intervals and statuses on a device, without a network. It has " +
  "no sample ids. It contains the range of the laboratory values, and scores that approximate " +
  "the calibration’s spectra. With the default recipe, local PLSR, a Gaussian process or Cubist, " +
  "it also contains the samples’ spectra and laboratory values.";

export function openOnnxDialog(versionRoute) {
  async function downloadOnnx() {
    await downloadFile(`${versionRoute}/export?format=onnx`);
    dialog.close();
  }
  const dialog = openDialog(
    "Export as ONNX",
    renderNote(FILE_CONTENTS),
    renderForm("Download", downloadOnnx),
  );
}

/** Renders the form of the model's `offline` setting, and calls `onSaved()` after each save. */
export function renderOfflineCard({ name, offline }, onSaved) {
  async function saveOffline(data, { showSuccess }) {
    const body = { enabled: data.has("enabled"), reason: data.get("reason") };
    await sendPut(encodePath`models/${name}/offline`, body);
    showSuccess(renderNote("Saved. Files that were already downloaded continue to work."));
    await onSaved();
  }
  const label = "Keys that only predict may download released versions";
  return renderCard(
    "Offline use",
    renderNote(FILE_CONTENTS),
    renderForm(
      "Save offline use",
      saveOffline,
      h("div.choices", renderChoice("enabled", "on", label, offline)),
      renderFieldGrid(renderReasonField()),
    ),
  );
}
