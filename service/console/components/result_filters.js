/** @file Form fields that filter a model's stored results. */

import { addQuery, getJson } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formatTime } from "../lib/format.js";
import { renderField, renderFieldGrid, renderInput, renderSelect } from "./forms.js";
import { renderInlineNote } from "./widgets.js";

const MAX_BATCH_OPTIONS = 200;

/** Renders a select of the newest batches. A file can name an older one in a `batch` column. */
export async function renderBatchField({ name }, help, selected) {
  const { items } = await getJson(addQuery("batches", { model: name, limit: MAX_BATCH_OPTIONS }));
  const toOption = ({ id, name, client, created_at }) => [
    id,
    `${name ?? id}, ${client}, ${formatTime(created_at)}`,
  ];
  return renderField(
    "Batch",
    renderSelect("batch", [["", "Any"], ...items.map(toOption)], selected),
    help,
  );
}

export const renderDateRangeFields = () =>
  Object.entries({ since: "From", until: "To" }).map(([name, label]) =>
    renderField(label, renderInput(name, { type: "date", min: "2000-01-01", max: "2999-12-31" })),
  );

/** Converts the date fields to `since` and `until`. Both days are included, in local time. */
export function parseDateRange(data) {
  const toTimestamp = (name, time) =>
    data.get(name) ? new Date(`${data.get(name)}T${time}`).toISOString() : undefined;
  return { since: toTimestamp("since", "00:00"), until: toTimestamp("until", "24:00") };
}

export const renderResultFilterFields = async (model) =>
  h(
    "details",
    h("summary", "Only some results ", renderInlineNote("time, instrument, batch, client")),
    renderFieldGrid(
      renderDateRangeFields(),
      renderField("Instrument", renderInput("instrument")),
      await renderBatchField(model),
      renderField("Client", renderInput("client")),
    ),
  );

/** Converts the filter fields to API parameters. */
export function parseResultFilter(data) {
  const toEntry = (name) => [name, data.get(name) || undefined];
  return {
    ...parseDateRange(data),
    ...Object.fromEntries(["instrument", "batch", "client"].map(toEntry)),
  };
}
