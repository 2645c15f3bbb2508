/** @file The HTTP API client. The key is stored in sessionStorage and sent only in a header. */

import { humanizeName } from "./format.js";

export const session = { caller: null, signOutReason: null };
const ROLES = ["predict", "calibrate", "admin"];
const PAGE_SIZE = 1000;

/** Returns whether the signed-in key has at least `role`. */
export const hasRole = (role) => ROLES.indexOf(session.caller?.role) >= ROLES.indexOf(role);

export async function signIn(key = sessionStorage.getItem("key")) {
  if (!/^[ -~]+$/.test(key)) throw new Error("That is not a key. Check what was pasted.");
  session.caller = await (await sendRequest("me", { key })).json();
  sessionStorage.setItem("key", key);
}

export function signOut(reason = null) {
  sessionStorage.clear();
  Object.assign(session, { caller: null, signOutReason: reason });
  dispatchEvent(new Event("hashchange"));
}

/** Encodes each interpolated value as one URL component. Used as a template tag. */
export const encodePath = (strings, ...values) =>
  String.raw(strings, ...values.map(encodeURIComponent));

/** Appends `parameters` to `route` as a query string, omitting null, undefined and "". */
export function addQuery(route, parameters) {
  const entries = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  if (!entries.length) return route;
  return `${route}${route.includes("?") ? "&" : "?"}${new URLSearchParams(entries)}`;
}

/**
 * Sends an authenticated request, and signs out on status 401.
 * @param {string} route The path after `v1/`.
 * @param {{method?: string, body?: any, signal?: AbortSignal, key?: string, etag?: string}}
 * [options]
 * @returns {Promise<Response>}
 * @throws {Error} With the `status`, `code` and `errors` of the problem document.
 */
export async function sendRequest(route, { method = "GET", body, signal, key, etag } = {}) {
  const headers = { Authorization: `Bearer ${key ?? sessionStorage.getItem("key")}` };
  if (etag) headers["If-Match"] = etag;
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(`v1/${route}`, { method, headers, body, signal }).catch(() => {
    throw new Error("The service does not answer. Check that it is running, and try again.");
  });
  if (response.ok) return response;
  const { status } = response;
  const { detail, code, errors } = await response.json().catch(() => ({}));
  if (status === 401 && session.caller) signOut(detail);
  const fieldMessages = errors?.map(
    ({ field, message }) => `${humanizeName(field.split(".").at(-1))}: ${message}`,
  );
  const message =
    fieldMessages?.join("; ") || (detail ?? `The service answered with status ${status}.`);
  throw Object.assign(new Error(message), { status, code, errors });
}

export const getJson = async (route) => (await sendRequest(route)).json();
export async function sendPost(route, body) {
  const response = await sendRequest(route, { method: "POST", body });
  return response.status === 204 ? null : response.json();
}
export const sendPut = (route, body, etag) => sendRequest(route, { method: "PUT", body, etag });
export const sendDelete = (route) => sendRequest(route, { method: "DELETE" });

/** Fetches every page of a paginated list, and returns all items. */
export async function getAllItems(route) {
  const items = [];
  for (;;) {
    const page = await getJson(addQuery(route, { limit: PAGE_SIZE, offset: items.length }));
    items.push(...page.items);
    if (items.length >= page.total || !page.items.length) return items;
  }
}

export async function downloadFile(route, fallbackName) {
  const response = await sendRequest(route);
  const name = response.headers.get("Content-Disposition")?.match(/filename="(.+)"/)?.[1];
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: name ?? fallbackName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Yields the JSON data of server-sent events. Uses fetch, as EventSource cannot send headers. */
export async function* streamEvents(route, signal) {
  const response = await sendRequest(route, { signal });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const messages = (buffer + chunk.value).split("\n\n");
    buffer = messages.pop();
    // Other messages are keep-alive comments.
    for (const message of messages)
      if (message.startsWith("data: ")) yield JSON.parse(message.slice("data: ".length));
  }
}
