/** @file The list of runs, with the upload form. */

import {
  renderCrsField, renderDropZone, renderField, renderFieldGrid, renderForm, renderInput,
  renderModelField, renderReadingOptions, renderSignalField,
} from "../components/forms.js";
import { createColumn, createNumberColumn, hideOnPhone, renderTable } from "../components/table.js";
import { renderCard, renderLink, renderPageHeader } from "../components/widgets.js";
import { encodePath, getAllItems, sendPost } from "../lib/api.js";
import { formatCount, formatTime } from "../lib/format.js";

const uploadRun = async (data, { navigate }) =>
  navigate(encodePath`jobs/${(await sendPost("veris/runs", data)).id}`);

export default async function renderRunsPage() {
  const [runs, models] = await Promise.all([getAllItems("veris/runs"), getAllItems("models")]);
  const columns = [
    createColumn(
      "Run",
      (run) => run.name,
      (run) => renderLink(encodePath`runs/${run.id}`, run.name),
    ),
    createNumberColumn("Readings", (run) => run.readings, formatCount),
    hideOnPhone(createColumn("Model", (run) => run.predictions[0]?.model ?? "None yet")),
    hideOnPhone(
      createColumn(
        "Uploaded",
        (run) => run.created_at,
        (run) => formatTime(run.created_at),
      ),
    ),
  ];
  return [
    renderPageHeader("Fields", "Map a tractor’s run, and find where to take cores."),
    renderCard(
      "Upload a run",
      renderForm(
        "Upload",
        uploadRun,
        renderDropZone(
          "Run",
          "A Veris export with its VSEC file, or any table of spectra with coordinates",
        ),
        renderFieldGrid(
          renderModelField(models, null, ["", "None yet"]),
          renderSignalField(),
          renderCrsField(),
        ),
        renderReadingOptions(
          renderField(
            "Instrument",
            renderInput("instrument"),
            "Chooses the version adapted for it.",
          ),
        ),
      ),
    ),
    runs.length > 0 && renderCard("Your runs", renderTable(columns, runs)),
  ];
}
