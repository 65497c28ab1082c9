// Everything that the visitor has set. A path such as "recipe.chain.1.p" names a value in it;
// "ui" and "facts" stand for those of the tab on show.

export const state = { options: false, unfolded: false, playing: false, job: {}, known: {} };

function top(key) {
  if (key === "ui") return state.tabs[state.tab];
  if (key === "facts") return (state.known[state.tab] ??= {});
  return state[key];
}

export function get(path) {
  const [first, ...rest] = path.split(".");
  return rest.reduce((value, key) => value?.[key], top(first));
}

/** Returns whether anything changed. A control that has outlived its field sets nothing. */
export function set(path, value) {
  const dot = path.lastIndexOf(".");
  const [holder, key] = dot < 0 ? [state, path] : [get(path.slice(0, dot)), path.slice(dot + 1)];
  if (!holder || !(key in holder) || JSON.stringify(holder[key]) === JSON.stringify(value)) {
    return false;
  }
  holder[key] = value;
  return true;
}

/** What the server needs to know. */
export function snapshot() {
  const text = JSON.stringify({ tab: state.tab, recipe: state.recipe, ui: get("ui") });
  return JSON.parse(text, (_, value) => value?.toWellFormed?.() ?? value);
}

// What was typed survives a reload. Storage may be refused, in a frame or a private window.
const TYPED = ["prompt", "chat", "system", "max_tokens", "stop", "seed"];

export function remember() {
  try {
    sessionStorage.typed = JSON.stringify(state.recipe, TYPED);
  } catch {}
}

export function recall() {
  try {
    Object.assign(state.recipe, JSON.parse(sessionStorage.typed ?? "{}"));
  } catch {}
}
