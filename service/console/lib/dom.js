/**
 * @file DOM construction and navigation. Elements are built from nodes, so user text is never
 * parsed as HTML.
 */

const isPresent = (value) => value !== null && value !== undefined && value !== false;

export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

/**
 * Creates an element in hyperscript style: `h("a.button", {href}, "Text")`.
 * @param {string} selector A tag name, optionally followed by classes.
 * @param {...any} children An optional object of attributes, then the child nodes.
 * @returns {any} The element, whose type depends on the tag.
 */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return setChildren(element, children);
}

/** Parses HTML that the server has rendered and escaped. */
export const parseHtml = (html) => new DOMParser().parseFromString(html, "text/html");

export function navigate(route) {
  if (location.hash === `#/${route}`) refresh();
  else location.hash = `#/${route}`;
}

export const refresh = () => dispatchEvent(new Event("hashchange"));

let pageController = new AbortController();

/** Aborts the current page's signal, and returns a new signal for the next page. */
export function startPageVisit() {
  pageController.abort();
  return (pageController = new AbortController()).signal;
}

/** Returns `navigate` and `refresh` functions that do nothing after the user leaves this page. */
export function getPageActions() {
  const { signal } = pageController;
  const skipIfAborted = (action) => (route) => void (signal.aborted || action(route));
  return { navigate: skipIfAborted(navigate), refresh: skipIfAborted(refresh) };
}

/** Links the stylesheet `styles/<name>.css`. Call it once, at module level. */
export const loadStylesheet = (name) =>
  document.head.append(h("link", { rel: "stylesheet", href: `console/styles/${name}.css` }));
