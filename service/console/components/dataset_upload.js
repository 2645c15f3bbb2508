/** @file The form that uploads a dataset. */

import { encodePath, sendPost } from "../lib/api.js";
import { addFileInspection } from "./file_inspection.js";
import {
  renderCrsField, renderField, renderFieldGrid, renderForm, renderIdPatternField, renderInput,
  renderReadingOptions, renderSignalField, renderSpectraDropZone,
} from "./forms.js";
import {
  encodeUnitsAndMethods, renderMixMethodsChoice, renderSheetField, renderUnitAndMethodFields,
} from "./lab_value_fields.js";

export function renderUploadForm() {
  async function uploadDataset(data, { navigate }) {
    navigate(encodePath`datasets/${(await sendPost("datasets", encodeUnitsAndMethods(data))).id}`);
  }

  const element = renderForm(
    "Upload",
    uploadDataset,
    renderSpectraDropZone(),
    renderFieldGrid(
      renderSignalField(),
      renderField(
        "Laboratory values",
        renderInput("references", { type: "file" }),
        "If they are in a table of their own.",
      ),
      renderUnitAndMethodFields(),
    ),
    renderReadingOptions(
      renderIdPatternField(),
      renderSheetField(),
      renderField(
        "Values’ column of ids",
        renderInput("reference_id_column", { "data-codes": "ambiguous_id_column no_id_column" }),
      ),
      renderSheetField("reference_sheet", "Values’ sheet"),
      renderField("Name", renderInput("name", { placeholder: "The file’s name" })),
      renderField("Instrument", renderInput("instrument", { maxlength: 64 })),
      renderField("Detector joins", renderInput("joins", { placeholder: "1000, 1800" })),
      renderCrsField(),
      renderMixMethodsChoice(),
    ),
  );
  return addFileInspection(element);
}
