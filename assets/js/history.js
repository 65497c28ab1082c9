// Undo and redo. An entry holds the earlier values of just the fields that were changed, so that
// undoing one thing does not take back what has been done to other fields since.

import { get, has, set, state } from "./state.js";

const MOST = 50;

/** @typedef {{label: string, tab: string, values: Fields}} Entry */

/** @type {{undo: Entry[], redo: Entry[]}} */
export const history = { undo: [], redo: [] };
/** What made the newest entry. More changes from it join that entry. @type {unknown} */
let newestCause;

/** Every field of some work, by its path. @param {Work} work @returns {[string, unknown][]} */
export function valuesOf({ recipe, tabs }) {
  const holders = [["recipe", recipe], ...Object.entries(tabs).map(tabEntry)];
  return holders.flatMap(([path, values]) =>
    Object.entries(values).map(
      ([name, value]) => /** @type {[string, unknown]} */ ([`${path}.${name}`, value]),
    ),
  );
}

/** Every field of the work, as JSON text by its path. */
export const fields = () =>
  new Map(valuesOf(state).map(([path, value]) => [path, JSON.stringify(value)]));

/** The work as text, without the fields that only say where the visitor is looking. */
export const substance = () => JSON.stringify(valuesOf(state).filter(([at]) => !onlyLooks(at)));

/** @param {[string, Fields]} entry */
const tabEntry = ([tab, values]) => [`tabs.${tab}`, values];

/** @param {string} path */
function onlyLooks(path) {
  const [first, tab, name] = path.split(".");
  return first === "tabs" && state.features[tab].looking.includes(name);
}

/** Runs `change`, and makes what it does to the work undoable.
 * @param {string} label @param {unknown} cause @param {() => void} change
 * @param {(path: string) => boolean} [stays] picks out fields that an undo is to leave alone */
export function record(label, cause, change, stays = () => false) {
  const [before, tab] = [fields(), state.tab];
  change();
  const after = fields();
  const changed = [...before].filter(([path, text]) => after.get(path) !== text && !stays(path));
  if (changed.every(([path]) => onlyLooks(path))) return;
  const values = Object.fromEntries(changed.map(([path, text]) => [path, JSON.parse(text)]));
  const newest = history.undo.at(-1);
  if (newest && cause === newestCause) newest.values = { ...values, ...newest.values };
  else history.undo = [...history.undo, { label, tab, values }].slice(-MOST);
  [newestCause, history.redo] = [cause, []];
  announce();
}

/** The newest entry, unless `cause` made it. @param {unknown} cause */
export const newestBesides = (cause) => (cause === newestCause ? null : history.undo.at(-1));

/** @param {"undo" | "redo"} way */
export function travel(way) {
  const entry = history[way].pop();
  if (!entry) return;
  const paths = Object.keys(entry.values).filter(has);
  const values = Object.fromEntries(paths.map((path) => [path, get(path)]));
  history[way === "undo" ? "redo" : "undo"].push({ ...entry, tab: state.tab, values });
  for (const path of paths) set(path, entry.values[path]);
  if (entry.tab in state.tabs) state.tab = entry.tab;
  newestCause = undefined;
  announce();
}

export function announce() {
  state.undo = history.undo.at(-1)?.label ?? "";
  state.redo = history.redo.at(-1)?.label ?? "";
}
