/** @file A model's page, which loads one of its tabs. */

import { renderDeleteButton } from "../components/confirm_dialog.js";
import { renderLink, renderPageHeader } from "../components/widgets.js";
import { addQuery, encodePath, getJson, hasRole } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { appendUnit } from "../lib/format.js";

// Each tab's label and required role. The default export of its module in `model_tabs/` takes the
// model, an AbortSignal that fires when the user leaves the tab, and the query parameters.
const TABS = {
  versions: ["Versions", "predict"],
  tests: ["Tests", "calibrate"],
  challengers: ["Challengers", "calibrate"],
  release: ["Release", "calibrate"],
  reporting: ["Reporting", "calibrate"],
  laboratory: ["Laboratory", "calibrate"],
  monitoring: ["Monitoring", "calibrate"],
  adapt: ["Adapt", "calibrate"],
};

export default async function renderModelPage([name], signal, searchParams) {
  const route = encodePath`models/${name}`;
  const tabs = new Map(Object.entries(TABS).filter(([, [, role]]) => hasRole(role)));
  const activeTab = tabs.has(searchParams.get("tab")) ? searchParams.get("tab") : "versions";
  const [model, module] = await Promise.all([
    getJson(route),
    import(`./model_tabs/${activeTab}.js`),
  ]);
  const targets = Object.entries(model.targets).map((target) => appendUnit(...target));
  const links = [...tabs].map(([tab, [label]]) =>
    h(
      "a",
      { href: `#/${addQuery(route, { tab })}`, "aria-current": tab === activeTab && "page" },
      label,
    ),
  );
  return [
    renderPageHeader(
      name,
      targets.length ? `Predicts ${targets.join(", ")}` : "It has no version yet.",
      "champion" in model.aliases && renderLink(encodePath`predict/${name}`, "Predict", ".button"),
      renderDeleteButton(
        `${name} and all its versions`,
        addQuery(route, { serving: true }),
        "models",
        "Whatever sends scans to this model will be refused. Its history and policy are kept.",
      ),
    ),
    tabs.size > 1 && h("div.tabs", { role: "group", "aria-label": "This model" }, links),
    await module.default(model, signal, searchParams),
  ];
}
