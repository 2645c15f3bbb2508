/** @file The console's entry point: the hash router and the navigation bar. */

import {
  renderButton, renderError, renderInlineNote, renderLink, renderPageHeader,
} from "./components/widgets.js";
import { hasRole, session, signIn, signOut } from "./lib/api.js";
import { h, setChildren, startPageVisit } from "./lib/dom.js";

// Each section's navigation label, required role, and page modules by number of path parameters.
const SECTIONS = {
  "": [null, "predict", "home"],
  datasets: ["Datasets", "calibrate", "datasets", "dataset"],
  calibrate: ["Calibrate", "calibrate", "calibrate", "calibrate"],
  comparisons: ["Compare", "calibrate", "comparisons", "comparison"],
  compare: [null, "calibrate", "compare", "compare"],
  models: ["Models", "predict", "models", "model", "version"],
  tests: [null, "calibrate", null, "test"],
  replays: [null, "calibrate", null, "replay"],
  predict: ["Predict", "predict", "predict", "predict"],
  batches: [null, "predict", "predict", "batch"],
  "check-soils": ["Check soils", "calibrate", "check_soils", "check_soils"],
  runs: ["Fields", "predict", "runs", "run"],
  maps: [null, "predict", "runs", "map"],
  jobs: ["Jobs", "predict", "jobs", "job"],
  usage: [null, "predict", "usage"],
  audit: ["Audit log", "calibrate", "audit"],
  keys: ["Keys", "admin", "keys"],
};
const PARENT_SECTIONS = {
  compare: "comparisons",
  batches: "predict",
  maps: "runs",
  usage: "jobs",
  tests: "models",
  replays: "models",
};

const main = document.querySelector("main");

function renderNavigation(activeSection) {
  const links = Object.entries(SECTIONS)
    .filter(([, [label, role]]) => label && hasRole(role))
    .map(([section, [label]]) =>
      h("a", { href: `#/${section}`, "aria-current": section === activeSection && "page" }, label),
    );
  const { caller } = session;
  setChildren(document.querySelector("nav"), links);
  setChildren(
    document.querySelector(".account"),
    caller && [
      renderInlineNote(`${caller.client} · ${caller.role}`),
      renderButton("Sign out", () => signOut()),
    ],
  );
}

/**
 * Imports a page module and calls its default export with the path parameters, an AbortSignal that
 * fires when the user leaves the page, and the query parameters.
 */
async function loadPage(section, pathParams, signal, queryString) {
  const [, role, ...moduleNames] = Object.hasOwn(SECTIONS, section) ? SECTIONS[section] : [];
  const moduleName = session.caller ? moduleNames[pathParams.length] : "sign_in";
  if (!moduleName) throw new Error("There is no page at this address.");
  if (session.caller && !hasRole(role))
    throw new Error(`This page needs a key with the role “${role}”.`);
  const pageModule = await import(`./pages/${moduleName}.js`);
  return pageModule.default(
    pathParams.map(decodeURIComponent),
    signal,
    new URLSearchParams(queryString),
  );
}

async function renderCurrentPage() {
  const signal = startPageVisit();
  const [hashPath, queryString] = location.hash.slice(2).split("?");
  const [section, ...pathParams] = hashPath.split("/");
  renderNavigation(PARENT_SECTIONS[section] ?? section);
  main.ariaBusy = "true";
  const content = await loadPage(section, pathParams, signal, queryString).catch((error) => [
    renderPageHeader("This page cannot be shown"),
    renderError(error.message),
    renderLink("", "Back to the start"),
  ]);
  if (signal.aborted) return;
  // Selecting another dataset renders the page again, so keep the focus on that select.
  const focusSelector = document.activeElement.matches("[name=dataset]")
    ? "[name=dataset]"
    : "[type=password]";
  setChildren(main, content).ariaBusy = null;
  document.title = `${main.querySelector("h1").textContent} · soilcal`;
  scrollTo(0, 0);
  /** @type {HTMLElement} */
  const focusTarget = main.querySelector(focusSelector) ?? main;
  focusTarget.focus({ preventScroll: true });
}

if (sessionStorage.getItem("key")) await signIn().catch((error) => signOut(error.message));
addEventListener("hashchange", renderCurrentPage);
renderCurrentPage();
