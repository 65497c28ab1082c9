// Everything that the page knows. A path such as "recipe.chain.1.p" names a value in it, and
// "ui" and "facts" stand for those of the tab on show. playground/ui/state.py has its shape.

export const state = {
  tab: "",
  /** @type {Fields} */
  recipe: {},
  /** @type {Work["tabs"]} */
  tabs: {},
  /** The runs and files that the work names, by id. @type {Fields} */
  kept: {},
  /** @type {Boot["features"]} */
  features: {},
  /** @type {Record<string, Facts>} */
  known: {},
  job: idle(),
  options: false,
  unfolded: false,
  playing: false,
  presenting: false,
  pasting: false,
  exporting: false,
  copied: "",
  undo: "",
  redo: "",
  missing: false,
  missing_text: "",
};

export function idle() {
  return { name: "", message: "", stoppable: false, share: /** @type {number | null} */ (null) };
}

export const ui = () => state.tabs[state.tab];

export function facts() {
  state.known[state.tab] ??= {};
  return state.known[state.tab];
}

/** The step on show. The state's own cursor may lie past the end, to follow a run as it grows. */
export const cursor = () => Math.max(0, Math.min(ui().cursor, (facts().count ?? Infinity) - 1));

/** @param {unknown} one @param {unknown} other */
export const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** @template T @param {T} value @returns {T} */
export const copy = (value) => JSON.parse(JSON.stringify(value));

/** The object that holds the value at `path`, if there is one, and its key there.
 * @param {string} path @returns {[Fields | undefined, string]} */
function locate(path) {
  const way = path.split(".");
  const key = /** @type {string} */ (way.pop());
  /** @type {unknown} */
  let holder = state;
  if (way[0] === "ui" || way[0] === "facts") holder = way.shift() === "ui" ? ui() : facts();
  for (const step of way) holder = /** @type {Fields | undefined} */ (holder)?.[step];
  const has = typeof holder === "object" && holder !== null && Object.hasOwn(holder, key);
  return [has ? /** @type {Fields} */ (holder) : undefined, key];
}

/** @param {string} path */
export const has = (path) => locate(path)[0] !== undefined;

/** @param {string} path */
export function get(path) {
  const [holder, key] = locate(path);
  return holder?.[key];
}

/** Returns whether anything changed. @param {string} path @param {unknown} value */
export function set(path, value) {
  const [holder, key] = locate(path);
  if (!holder) throw new Error(`The state has no ${path}.`);
  if (same(holder[key], value)) return false;
  holder[key] = copy(value);
  return true;
}

/** What the server needs to know. @param {number} [at] in place of the cursor */
export function snapshot(at = ui().cursor) {
  const text = JSON.stringify({
    tab: state.tab,
    recipe: state.recipe,
    ui: { ...ui(), cursor: at },
  });
  return JSON.parse(text, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
}

/** What is kept under the ids that occur in `value`, with the runs that those are drawn against.
 * @param {unknown} value */
export function keptFor(value, kept = state.kept) {
  const text = JSON.stringify(value);
  const ids = Object.keys(kept).filter((id) => text.includes(id));
  const companions = ids.map((id) => /** @type {{companion?: string}} */ (kept[id]).companion);
  const all = [...ids, ...companions].filter((id) => id !== undefined).filter((id) => kept[id]);
  return Object.fromEntries(all.map((id) => [id, kept[id]]));
}
