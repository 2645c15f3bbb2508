/** @file The sign-in page. */

import { renderField, renderForm, renderInput } from "../components/forms.js";
import { renderError, renderNote } from "../components/widgets.js";
import { session, signIn } from "../lib/api.js";
import { h } from "../lib/dom.js";

export default function renderSignInPage() {
  const keyInput = renderInput("key", { type: "password", required: true, autocomplete: "off" });
  const help =
    "The first start of the service prints an admin key. This tab forgets it on closing.";
  const submitKey = (data, { refresh }) => signIn(data.get("key").trim()).then(refresh);
  return h(
    "section.card.narrow",
    h("h1", "Sign in"),
    renderNote("Calibrations from your soil spectra, and predictions with honest errors."),
    session.signOutReason && renderError(session.signOutReason),
    renderForm("Sign in", submitKey, renderField("API key", keyInput, help)),
  );
}
