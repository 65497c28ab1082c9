// Keeps the page's controls and classes in step with the state.

import { findAll } from "./dom.js";
import { cursor, get, has, same, state } from "./state.js";

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

/** @type {Record<string, string>} */
const ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r", "\\": "\\\\" };
const UNESCAPES = Object.fromEntries(Object.entries(ESCAPES).map(([char, pair]) => [pair, char]));
/** @param {unknown} value */
const shown = (value) => String(value ?? "");
/** @param {unknown} text */
const withEscapes = (text) => shown(text).replace(/[\n\t\r\\]/g, (char) => ESCAPES[char]);
/** @param {string} text */
const withoutEscapes = (text) => text.replace(/\\[ntr\\]/g, (pair) => UNESCAPES[pair]);

/** What is no number goes to the server as typed, and comes back as a message.
 * @param {string} text */
function number(text) {
  const thousands = /^-?[1-9]\d{0,2}(,\d{3})+$/.test(text.trim()); // else a comma is a decimal point
  const value = Number(text.replaceAll(",", thousands ? "" : "."));
  return text.trim() && Number.isFinite(value) ? value : text;
}

/** @param {string} text */
function json(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** @type {Record<string, [read: (text: string) => unknown, write: (value: unknown) => string]>} */
const CODECS = {
  text: [(text) => text, shown],
  "optional-text": [(text) => text || null, shown],
  escaped: [withoutEscapes, withEscapes],
  number: [number, shown],
  "optional-number": [(text) => (text.trim() ? number(text) : null), shown],
  json: [json, (value) => JSON.stringify(value)],
  lines: [
    (text) => text.split("\n").filter(Boolean).map(withoutEscapes),
    (value) => (Array.isArray(value) ? value.map(withEscapes).join("\n") : ""),
  ],
};

/** @param {Control} control */
export function read(control) {
  const codec = control.dataset.as ?? "text";
  return "checked" in control && codec === "checked"
    ? control.checked
    : CODECS[codec][0](control.value);
}

/** @param {Control} control @param {unknown} value */
function write(control, value) {
  if (control instanceof HTMLSelectElement) {
    control.selectedIndex = [...control.options].findIndex((each) => same(json(each.value), value));
  } else if (control instanceof HTMLInputElement && control.type === "checkbox") {
    control.checked = Boolean(value);
  } else if (control.type === "range" || !same(read(control), value)) {
    control.value = CODECS[control.dataset.as ?? "text"][1](value);
  }
  if (control instanceof HTMLInputElement && control.type === "range") {
    const [low, high] = [Number(control.min), Number(control.max)];
    control.style.setProperty(
      "--filled",
      `${(100 * (Number(control.value) - low)) / (high - low)}%`,
    );
  }
}

/** Whether the value at the path is one of those listed; with none listed, whether it is truthy.
 * @param {[string, ...unknown[]]} condition */
function holds([path, ...values]) {
  const value = path === "ui.cursor" ? cursor() : get(path);
  return values.length ? values.includes(value) : Boolean(value);
}

/** @param {HTMLElement} element @param {string} name @param {string} value */
function attribute(element, name, value) {
  if (element.getAttribute(name) !== value) element.setAttribute(name, value);
}

/** @param {HTMLElement} element @param {string} text */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** What each data attribute does. @type {Record<string, (element: HTMLElement, rule: string) => void>} */
const BINDINGS = {
  // A control outlives its field until the server has redrawn its list.
  bind: (element, path) => has(path) && write(/** @type {Control} */ (element), get(path)),
  show: (element, rule) => element.toggleAttribute("hidden", !holds(JSON.parse(rule))),
  hide: (element, rule) => element.toggleAttribute("hidden", holds(JSON.parse(rule))),
  inert: (element, rule) => element.toggleAttribute("inert", holds(JSON.parse(rule))),
  text: (element, path) => say(element, shown(get(path))),
  pressed: (element, rule) => attribute(element, "aria-pressed", String(holds(JSON.parse(rule)))),
  selected: (element, rule) => attribute(element, "aria-selected", String(holds(JSON.parse(rule)))),
  offers: (element, path) => {
    attribute(element, "aria-disabled", String(!get(path)));
    attribute(element, "title", `${element.ariaLabel}: ${get(path) || "there is nothing"}`);
  },
  class: (element, rule) => {
    for (const [name, condition] of Object.entries(JSON.parse(rule))) {
      element.classList.toggle(name, holds(condition));
    }
  },
};

const RULES = new Map(Object.entries(BINDINGS).map(([name, apply]) => [`data-${name}`, apply]));
const BOUND = [...RULES.keys()].map((name) => `[${name}]`).join();

/** Only the controls of one field. @param {HTMLElement} root @param {string} path */
export function bindControls(root, path) {
  for (const control of findAll(root, `[data-bind="${path}"]`)) BINDINGS.bind(control, path);
}

/** @param {HTMLElement} root */
export function bind(root) {
  for (const tab of root.children) {
    const name = tab.getAttribute("data-tab");
    if (name) tab.toggleAttribute("hidden", name !== state.tab);
  }
  for (const element of findAll(root, BOUND)) {
    for (const [name, apply] of RULES) {
      const rule = element.getAttribute(name);
      if (rule !== null) apply(element, rule);
    }
  }
  for (const bar of findAll(root, "progress")) {
    if (state.job.share === null) bar.removeAttribute("value");
    else bar.setAttribute("value", String(state.job.share));
  }
}
