// Keeps the work in the browser. Each window has its own copy, with its undo history, and a new
// window starts from the work that was saved last.

import { announce, history } from "./history.js";
import { keptFor, state } from "./state.js";

const KEY = "decoding-playground";
const VERSION = 1;

/** @typedef {{version: number, work: Work, kept: Fields, history?: typeof history}} Stored */

/** Storage may be refused, in a frame or a private window.
 * @param {() => Storage} storage @returns {Stored | null} */
function read(storage) {
  try {
    const stored = JSON.parse(storage().getItem(KEY) ?? "null");
    return stored?.version === VERSION && stored.work?.tabs && stored.kept ? stored : null;
  } catch {
    return null;
  }
}

/** @param {() => Storage} storage @param {Stored} stored */
function write(storage, stored) {
  try {
    storage().setItem(KEY, JSON.stringify(stored));
    return true;
  } catch {
    return false;
  }
}

/** Only the fields that this release has, so that work from an earlier one still opens.
 * @param {Fields} fields @param {Fields} [stored] */
function overlay(fields, stored = {}) {
  for (const name of Object.keys(fields)) if (name in stored) fields[name] = stored[name];
}

export function recall() {
  const stored = read(() => sessionStorage) ?? read(() => localStorage);
  if (!stored) return;
  overlay(state.recipe, stored.work.recipe);
  for (const [tab, fields] of Object.entries(state.tabs)) overlay(fields, stored.work.tabs[tab]);
  if (stored.work.tab in state.tabs) state.tab = stored.work.tab;
  state.kept = stored.kept;
  Object.assign(history, stored.history);
  announce();
}

let lastSaved = "";

/** Returns whether the work will outlast a reload. */
export function remember() {
  const work = { tab: state.tab, recipe: state.recipe, tabs: state.tabs };
  const whole = { version: VERSION, work, kept: keptFor([work, history]), history };
  // A window that is only being closed must not overwrite newer work from another.
  const text = JSON.stringify(whole);
  if (text === lastSaved) return true;
  const small = { version: VERSION, work, kept: keptFor(work) };
  write(() => localStorage, small);
  const saved = write(() => sessionStorage, whole) || write(() => sessionStorage, small);
  lastSaved = saved ? text : "";
  return saved;
}

/** Whether this window has opened the link before. @param {string} link */
export function isOpenedAgain(link) {
  try {
    const again = sessionStorage.getItem(`${KEY}-link`) === link;
    sessionStorage.setItem(`${KEY}-link`, link);
    return again;
  } catch {
    return false;
  }
}
