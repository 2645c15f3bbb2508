/** @file A version's page: its report, release buttons and downloads. */

import { renderDeleteButton } from "../components/confirm_dialog.js";
import { openOnnxDialog } from "../components/offline.js";
import { renderReleaseButtons } from "../components/promotion.js";
import {
  renderBadge, renderButton, renderCard, renderDownloadButton, renderLink, renderNote,
  renderPageHeader,
} from "../components/widgets.js";
import { encodePath, getJson, hasRole, sendRequest } from "../lib/api.js";
import { h, parseHtml } from "../lib/dom.js";
import { formatTime } from "../lib/format.js";
import { renderParentLink } from "./model_tabs/versions.js";

/** Renders buttons that scroll to each property's section of the report. */
function renderTableOfContents(report, { targets }) {
  const sections = report.querySelectorAll("section.target");
  const renderSectionButton = ([name, { verdict }], index) =>
    renderButton([name, " ", renderBadge(verdict.category)], () =>
      sections[index].scrollIntoView(),
    );
  return (
    sections.length > 1 &&
    h("div.actions.contents", Object.entries(targets).map(renderSectionButton))
  );
}

async function renderFullReport(route, version) {
  const response = await sendRequest(`${route}/report`);
  const report = parseHtml(await response.text()).querySelector("article");
  return [renderTableOfContents(report, version), report];
}

const renderVerdicts = ({ targets }) => [
  Object.entries(targets).map(([name, { verdict }]) =>
    renderCard([name, " ", renderBadge(verdict.category)], h("p", verdict.message)),
  ),
  renderNote("The full report names the library’s samples, so it needs a key that may calibrate."),
];

function formatServingStatus({ aliases, instruments, released }) {
  if (!released) return "It is not released under the model’s policy.";
  if (aliases.includes("champion")) return "It answers predictions.";
  if (instruments.length) return `It answers scans from ${instruments.join(", ")}.`;
  return "It is not the champion.";
}

export default async function renderVersionPage([name, versionOrAlias]) {
  const modelRoute = encodePath`models/${name}`;
  const [model, version] = await Promise.all([
    getJson(modelRoute),
    getJson(modelRoute + encodePath`/versions/${versionOrAlias}`),
  ]);
  const route = `${modelRoute}/versions/${version.version}`;
  const parent = renderParentLink(version);
  return [
    renderPageHeader(
      `${name}, version ${version.version}`,
      [
        `Made ${formatTime(version.created_at)}. `,
        parent && ["Adapted from ", parent, ". "],
        `${formatServingStatus(version)} `,
        renderLink(modelRoute, "All versions", ".nowrap"),
      ],
      renderReleaseButtons(model, version),
      hasRole("calibrate") && [
        renderDownloadButton("Save report", `${route}/report`, `${name}-${version.version}.html`),
        renderButton("Print", () => print()),
        renderDownloadButton("Export model", `${route}/export`),
        version.includes_samples &&
          renderDownloadButton("Export with samples", `${route}/export?include_samples=true`),
      ],
      (hasRole("calibrate") || (model.offline && version.released)) &&
        renderButton("Export ONNX", () => openOnnxDialog(route)),
      !version.aliases.length &&
        !version.instruments.length &&
        renderDeleteButton(`version ${version.version}`, route, modelRoute),
    ),
    hasRole("calibrate") ? await renderFullReport(route, version) : renderVerdicts(version),
  ];
}
