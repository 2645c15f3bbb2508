/** @file The Challengers tab: replay stored spectra through two versions. */

import { renderNoVersionNote, renderVersionField } from "../../components/agreement.js";
import { renderFieldGrid, renderForm } from "../../components/forms.js";
import { parseResultFilter, renderResultFilterFields } from "../../components/result_filters.js";
import {
  createColumn, createNumberColumn, createTimeColumn, hideOnPhone, renderPaginatedTable,
} from "../../components/table.js";
import { renderCard, renderLink, renderNote } from "../../components/widgets.js";
import { addQuery, encodePath, sendPost } from "../../lib/api.js";
import { formatCount } from "../../lib/format.js";

const renderReplayLink = ({ id, version, against }) =>
  renderLink(encodePath`replays/${id}`, `Version ${version} against ${against}`);

const COLUMNS = [
  createColumn("Replay", (replay) => replay.version, renderReplayLink),
  createNumberColumn("Samples", (replay) => replay.samples, formatCount),
  hideOnPhone(createColumn("By", (replay) => replay.client)),
  createTimeColumn("Created", (replay) => replay.created_at),
];

export default async function renderChallengersTab(model) {
  if (!model.versions.length) return renderNoVersionNote();
  const challenger = model.versions.findLast((number) => number !== model.aliases.champion);
  async function startReplay(data, { navigate }) {
    const { batch, ...filter } = parseResultFilter(data);
    const body = { ...filter, batch: batch ? [batch] : [], against: data.get("against") };
    const route = encodePath`models/${model.name}/versions/${data.get("version")}/replays`;
    navigate(encodePath`jobs/${(await sendPost(route, body)).id}`);
  }
  return [
    renderCard(
      "Try a challenger",
      renderNote(
        "Both versions predict the stored spectra again, and are compared on the samples that " +
          "have laboratory values. No result that was issued changes.",
      ),
      renderForm(
        "Replay",
        startReplay,
        renderFieldGrid(
          renderVersionField(model, challenger, "Challenger"),
          renderVersionField(model, model.aliases.champion, "Against", "against"),
        ),
        await renderResultFilterFields(model),
      ),
    ),
    renderCard(
      "Replays",
      renderPaginatedTable(
        addQuery("replays", { model: model.name }),
        COLUMNS,
        "Nothing has been replayed.",
      ),
    ),
  ];
}
