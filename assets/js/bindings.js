// Keeps the page's controls and classes in step with the state.

import { get, state } from "./state.js";

const ESCAPES = { "\n": "\\n", "\t": "\\t", "\r": "\\r", "\\": "\\\\" };
const escape = (text) => text.replace(/[\n\t\r\\]/g, (char) => ESCAPES[char]);
const unescape = (text) =>
  text.replace(/\\[ntr\\]/g, (pair) => Object.keys(ESCAPES).find((char) => ESCAPES[char] === pair));

// What is no number, or no JSON, goes to the server as typed, and comes back as a message.
function number(text) {
  const thousands = /^-?[1-9]\d{0,2}(,\d{3})+$/.test(text.trim()); // else a comma is a decimal point
  const value = Number(text.replaceAll(",", thousands ? "" : "."));
  return text.trim() && Number.isFinite(value) ? value : text;
}

function json(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

const shown = (value) => String(value ?? "");
const CODECS = {
  text: [(text) => text, shown],
  "optional-text": [(text) => text || null, shown],
  escaped: [unescape, (value) => escape(value ?? "")],
  number: [number, shown],
  "optional-number": [(text) => (text.trim() ? number(text) : null), shown],
  json: [json, (value) => JSON.stringify(value)],
  lines: [
    (text) => text.split("\n").filter(Boolean).map(unescape),
    (value) => (value ?? []).map(escape).join("\n"),
  ],
};

export function read(control) {
  return control.dataset.as === "checked" ? control.checked : CODECS[control.dataset.as][0](control.value);
}

function write(control, value) {
  if (control.dataset.as === "checked") {
    control.checked = Boolean(value);
  } else if (control.options) {
    const text = JSON.stringify(value);
    control.selectedIndex = [...control.options].findIndex((o) => JSON.stringify(json(o.value)) === text);
  } else if (control.type === "range" || JSON.stringify(read(control)) !== JSON.stringify(value)) {
    control.value = CODECS[control.dataset.as][1](value);
  }
  if (control.type === "range") {
    const share = (control.value - control.min) / (control.max - control.min);
    control.style.setProperty("--filled", `${share * 100}%`);
  }
}

const parsed = new WeakMap();
function rule(element, name) {
  if (!parsed.has(element)) parsed.set(element, {});
  return (parsed.get(element)[name] ??= JSON.parse(element.dataset[name]));
}
const holds = ([path, value]) => get(path) === value;

const BINDINGS = {
  bind: (element) => write(element, get(element.dataset.bind)),
  show: (element) => element.toggleAttribute("hidden", !get(element.dataset.show)),
  hide: (element) => element.toggleAttribute("hidden", Boolean(get(element.dataset.hide))),
  inert: (element) => element.toggleAttribute("inert", !get(element.dataset.inert)),
  text: (element) => {
    const text = shown(get(element.dataset.text));
    if (element.textContent !== text) element.textContent = text;
  },
  pressed: (element) => element.setAttribute("aria-pressed", holds(rule(element, "pressed"))),
  selected: (element) => element.setAttribute("aria-selected", holds(rule(element, "selected"))),
  class: (element) => {
    for (const [name, test] of Object.entries(rule(element, "class"))) {
      element.classList.toggle(name, holds(test));
    }
  },
};

/** The header and the tab on show. */
export function visibleParts(root) {
  return [...root.children].filter((part) => (part.dataset.tab ?? state.tab) === state.tab);
}

export function findAll(root, selector) {
  return visibleParts(root).flatMap((part) => [
    ...(part.matches(selector) ? [part] : []),
    ...part.querySelectorAll(selector),
  ]);
}

export function sync(root) {
  for (const tab of root.querySelectorAll("[data-tab]")) {
    tab.toggleAttribute("hidden", tab.dataset.tab !== state.tab);
  }
  for (const [name, apply] of Object.entries(BINDINGS)) findAll(root, `[data-${name}]`).forEach(apply);
  const bar = root.querySelector("progress");
  if (state.job.share == null) bar.removeAttribute("value");
  else bar.value = state.job.share;
}

/** Puts each message in the place that names its field most closely. */
export function showProblems(root, problems) {
  const places = findAll(root, "[data-problem]");
  const said = new Map(places.map((place) => [place, new Set()]));
  for (const [field, message] of problems) {
    const fit = (name) => (!name || `${field}.`.startsWith(`${name}.`) ? name.length : -1);
    const closeness = (place) => Math.max(...rule(place, "problem").map(fit));
    const place = places.reduce((a, b) => (closeness(b) > closeness(a) ? b : a));
    const unnamed = field && (closeness(place) === 0 || field === "seed");
    said.get(place).add(unnamed ? `${field}: ${message}` : message);
  }
  for (const [place, messages] of said) {
    const text = [...messages].join(" ");
    if (place.textContent === text) continue;
    place.textContent = text;
    const fold = place.closest("[data-reveal]");
    if (text && fold) state[fold.dataset.reveal] = true;
  }
}
