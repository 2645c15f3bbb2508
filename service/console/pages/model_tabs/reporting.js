/** @file The Reporting tab: decimals and reporting limits per property. */

import { renderReasonField } from "../../components/confirm_dialog.js";
import {
  renderField, renderFieldGrid, renderFieldset, renderForm, renderInput,
} from "../../components/forms.js";
import { renderCard, renderNote } from "../../components/widgets.js";
import { addQuery, encodePath, sendPut, sendRequest } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { appendUnit } from "../../lib/format.js";

const LIMIT_ATTRIBUTES = { type: "number", step: "any", placeholder: "No limit" };
/** @type {Record<string, [string, object]>} */
const RULE_FIELDS = {
  decimals: ["Decimals", { type: "number", min: 0, max: 10, placeholder: "Automatic" }],
  lowest: ["Lowest reported", LIMIT_ATTRIBUTES],
  highest: ["Highest reported", LIMIT_ATTRIBUTES],
};

function renderRuleFields(name, unit, rule = {}) {
  const controls = Object.entries(RULE_FIELDS).map(([fieldName, [label, attributes]]) =>
    renderField(label, renderInput(fieldName, { ...attributes, value: rule[fieldName] })),
  );
  const element = renderFieldset(appendUnit(name, unit), h("div.fields.compact", controls));
  element.dataset.key = name;
  return element;
}

const readRule = ({ elements }) =>
  Object.fromEntries(
    [...elements]
      .filter((control) => control.value)
      .map((control) => [control.name, control.valueAsNumber]),
  );

export default async function renderReportingTab(model) {
  const route = encodePath`models/${model.name}/reporting`;
  const response = await sendRequest(route);
  const rules = await response.json();
  let etag = response.headers.get("ETag");
  const names = new Set([...Object.keys(model.targets), ...Object.keys(rules)]);
  const fieldsets = [...names].map((name) =>
    renderRuleFields(name, model.targets[name], rules[name]),
  );

  async function saveRules(data, { showSuccess }) {
    const newRules = Object.fromEntries(
      fieldsets.map((fieldset) => [fieldset.dataset.key, readRule(fieldset)]),
    );
    const saveResponse = await sendPut(
      addQuery(route, { reason: data.get("reason") }),
      newRules,
      etag,
    );
    etag = saveResponse.headers.get("ETag");
    showSuccess(renderNote("Saved. They hold for what is sent from now on."));
  }

  return renderCard(
    "Reporting rules",
    renderNote(
      "Decimals follow the model’s error unless set. A value outside the range is reported as, ",
      "say, <0.2 or >12. Results that were issued keep the rules of their time.",
    ),
    renderForm("Save the rules", saveRules, fieldsets, renderFieldGrid(renderReasonField())),
  );
}
