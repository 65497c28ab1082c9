// Keeps the work in the browser. Each window has its own copy, and a new window starts from the
// work that was changed last. Both come with their undo history.

import { announce, history, substance } from "./history.js";
import { keptFor, state } from "./state.js";

const KEY = "decoding-playground";
const DISPLACED = `${KEY}-displaced`; // another window's work, which a later change replaced
const VERSION = 1;

/** @typedef {{version: number, stamp: number, work: Work, kept: Fields,
 *   history?: typeof history}} Stored */

/** `stamp` names the latest change that this window made or started from. */
const saved = { stamp: 0, substance: "", text: "" };

/** Storage may be refused, in a frame or a private window.
 * @param {() => Storage} storage @returns {Stored | null} */
function read(storage, key = KEY) {
  try {
    const stored = JSON.parse(storage().getItem(key) ?? "null");
    if (!(stored?.version === VERSION && stored.work?.tabs && stored.kept)) return null;
    complete(stored);
    return stored;
  } catch {
    return null;
  }
}

/** Without the history, where there is no room for it.
 * @param {() => Storage} storage @param {Stored} stored @returns {boolean} */
function write(storage, stored, key = KEY) {
  try {
    storage().setItem(key, JSON.stringify(stored));
    return true;
  } catch {
    const { history, ...rest } = stored;
    if (!history) return false;
    return write(storage, { ...rest, kept: keptFor(rest.work, rest.kept) }, key);
  }
}

/** Only the fields that this release has, so that work from an earlier one still opens.
 * @param {Fields} fields @param {Fields} [stored] */
function overlay(fields, stored = {}) {
  for (const name of Object.keys(fields)) if (name in stored) fields[name] = stored[name];
}

/** Gives the objects that an earlier release saved, in the work and in its history, the keys that
 * they have gained since. Their values keep what the work meant. @param {Stored} stored */
function complete({ work, history }) {
  for (const [tab, { defaults }] of Object.entries(state.features)) {
    for (const [name, keys] of Object.entries(defaults)) {
      const path = `tabs.${tab}.${name}`;
      const earlier = Object.values(history ?? {}).flatMap((all) => all.map((e) => e.values[path]));
      for (const saved of [work.tabs[tab]?.[name], ...earlier]) {
        if (saved) Object.assign(saved, { ...keys, ...saved });
      }
    }
  }
}

export function recall() {
  const stored = read(() => sessionStorage) ?? read(() => localStorage);
  if (stored) {
    overlay(state.recipe, stored.work.recipe);
    for (const [tab, fields] of Object.entries(state.tabs)) overlay(fields, stored.work.tabs[tab]);
    if (stored.work.tab in state.tabs) state.tab = stored.work.tab;
    state.kept = stored.kept;
    Object.assign(history, stored.history);
    announce();
  }
  Object.assign(saved, { stamp: stored?.stamp ?? 0, substance: substance() });
}

/** Returns whether the work will outlast a reload, and the closing of this window. */
export function remember() {
  const work = { tab: state.tab, recipe: state.recipe, tabs: state.tabs };
  state.kept = keptFor([work, history]);
  const whole = JSON.stringify([work, history, state.kept]);
  if (whole === saved.text) return true;
  const [last, now] = [read(() => localStorage), substance()];
  const [isAnothers, changed] = [last && last.stamp !== saved.stamp, now !== saved.substance];
  if (changed && last && isAnothers) write(() => localStorage, last, DISPLACED);
  const stamp = changed ? Math.random() : saved.stamp;
  const stored = { version: VERSION, stamp, work, kept: state.kept, history };
  // A window that only looks around must not replace newer work from another.
  const shared = (isAnothers && !changed) || write(() => localStorage, stored);
  const own = write(() => sessionStorage, stored);
  if (shared) Object.assign(saved, { stamp, substance: now });
  saved.text = shared && own ? whole : "";
  return shared && own;
}

/** The newest work that another window has saved, and that this one did not start from. */
export const othersWork = () =>
  [KEY, DISPLACED]
    .map((key) => read(() => localStorage, key))
    .find((stored) => stored && stored.stamp !== saved.stamp);

/** A text that this window keeps across a reload, where the browser allows that.
 * @param {string} name */
const keptByTheWindow = (name) => ({
  get() {
    try {
      return sessionStorage.getItem(`${KEY}-${name}`);
    } catch {
      return null;
    }
  },
  /** @param {string} text */
  set(text) {
    try {
      sessionStorage.setItem(`${KEY}-${name}`, text);
    } catch {}
  },
});

/** The link that this window opened last. If it is lost, a reload opens it again, which Undo reverses. */
export const openedLink = keptByTheWindow("link");
export const presentationMode = keptByTheWindow("presenting");
