/** @file A preview of selected files before upload: samples, sheets and likely replicates. */

import { sendPost } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatCount, pluralize } from "../lib/format.js";
import { readFormData } from "./forms.js";
import { createColumn, renderTable } from "./table.js";
import {
  renderActions, renderAsync, renderButton, renderInlineNote, renderNote, renderWarnings,
} from "./widgets.js";

// Inspection uploads the files an extra time, so larger files are inspected only on request.
const MAX_AUTO_INSPECT_BYTES = 30e6;
const READING_FIELDS = ["file", "signal", "axis_unit", "id_column", "id_pattern", "sheet"];

/** Renders an inspection result. `setOption(name, value)` changes a reading option. */
function renderInspection(
  { scans, samples, first_ids, id_column, sheets, grouping, ...inspection },
  setOption,
) {
  const idSource = id_column ? ` from the column “${id_column}”` : "";
  const ids = first_ids.slice(0, 5).join(", ") + (samples > 5 ? ", …" : "");
  const [sheet, ...otherSheets] = sheets;
  return [
    renderNote(
      `${pluralize(scans, "scan")} of ${pluralize(samples, "sample")}, with ids${idSource}: ${ids}`,
    ),
    otherSheets.length > 0 &&
      renderActions(
        renderInlineNote(`From the sheet “${sheet}”.`),
        otherSheets.map((otherSheet) =>
          renderButton(`Read “${otherSheet}”`, () => setOption("sheet", otherSheet)),
        ),
      ),
    renderWarnings(inspection.warnings),
    grouping && [
      h("h3", `These look like replicate scans of ${formatCount(grouping.samples)} samples`),
      renderTable(
        [
          createColumn("Sample", null, ([id]) => id),
          createColumn("Its scans", null, ([, names]) => names.join(", ")),
        ],
        Object.entries(grouping.examples),
      ),
      renderActions(
        renderButton("Group them so", () => setOption("id_pattern", grouping.id_pattern)),
      ),
    ],
  ];
}

/** Adds the preview below the drop zone of a form that has reading options. */
export function addFileInspection(element) {
  async function inspectFiles(maxBytes) {
    const data = readFormData(element, READING_FIELDS);
    if (!data.has("file")) return null;
    const files = /** @type {File[]} */ (data.getAll("file"));
    if (files.reduce((sum, file) => sum + file.size, 0) > maxBytes)
      return renderActions(
        renderButton("Check the files", () => preview.render(() => inspectFiles(Infinity))),
      );
    // Errors are ignored here: submitting the form shows them next to their fields.
    const response = await sendPost("inspections", data).catch(() => null);
    return response && renderInspection(response, setOption);
  }

  function setOption(name, value) {
    element.elements[name].value = value;
    element.elements[name].closest("details").open = true;
    return preview.render(() => inspectFiles(Infinity));
  }

  const preview = renderAsync(() => null);
  element.querySelector(".files").after(preview);
  element.addEventListener("change", ({ target }) => {
    if (target.matches(".files") || READING_FIELDS.includes(target.name))
      preview.render(() => inspectFiles(MAX_AUTO_INSPECT_BYTES));
  });
  return element;
}
