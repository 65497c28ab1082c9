// Starts the page, and turns clicks and keys into actions. An action is a small object that the
// server wrote into a data attribute: see playground/markup.py.

import { read } from "./bindings.js";
import { loadPlotly, save } from "./charts.js";
import { Jobs } from "./jobs.js";
import { Sharing } from "./sharing.js";
import { get, recall, remember, set, state } from "./state.js";
import { Views } from "./views.js";

const PLAY_MS = 700;
const KEYS = {
  ArrowLeft: { walk: -1 },
  ArrowRight: { walk: 1 },
  Home: { walk: -Infinity },
  End: { walk: Infinity },
  " ": { play: true },
};
let views, jobs, sharing, player;

function walk(by) {
  if (get("facts.stepped") === false) return false;
  const last = Math.max(0, (get("facts.count") ?? 1) - 1);
  return set("ui.cursor", Math.max(0, Math.min(last, Math.min(last, get("ui.cursor")) + by)));
}

function play(on) {
  clearInterval(player);
  state.playing = on;
  if (!on) return;
  if (get("ui.cursor") >= get("facts.count") - 1) walk(-Infinity);
  player = setInterval(() => {
    if (!walk(1) && !state.job.stoppable) play(false);
    views.refresh();
  }, PLAY_MS);
}

/** Returns the index in the list that deserves the attention. */
function editList({ push, move, remove }) {
  if (push && get(push[0]).includes(push[1])) return get(push[0]).indexOf(push[1]);
  if (push) return get(push[0]).push(structuredClone(push[1])) - 1;
  const [path, from, to] = move ?? remove;
  const list = get(path);
  const moved = list.splice(from, 1);
  if (move) list.splice(to, 0, ...moved);
  return move ? to : Math.min(from, list.length - 1);
}

function act(action) {
  action.first?.forEach(change);
  // A tab that runs nothing itself says where a job is to be done.
  const before = action.job && get("facts.before")?.[action.job.name];
  if (before) change(before);
  change(action);
  perform(action);
}

function change(action) {
  for (const [path, value] of Object.entries(action.set ?? {})) set(path, structuredClone(value));
  if (action.toggle) set(action.toggle, !get(action.toggle));
  if (action.shuffle) set(action.shuffle, Math.floor(Math.random() * 100_000));
  if (action.push || action.move || action.remove) {
    const index = editList(action);
    if (action.select) set(action.select, index);
    views.problems.job = [];
  }
  if (action.focus) views.focus = action.focus;
  if (["tab", "ui.lesson"].some((path) => path in (action.set ?? {}))) views.problems.job = [];
  if (action.walk) walk(action.walk);
}

function perform(action) {
  if (action.play) play(!state.playing);
  else if (action.walk || action.job) play(false);
  if (action.reveal) views.reveal = action.reveal;
  if (action.theme) document.body.classList.toggle("dark");
  if (action.export) sharing.export(action.export);
  if (action.open) sharing.picker.click();
  if (action.image) save(views.panels()[action.image[0]], ...action.image);
  if (action.stop) jobs.stop();
  if (action.job) jobs.start(action.job);
  remember();
  views.refresh();
}

function actOn(element, name) {
  if (element?.dataset[name] && element.ariaDisabled !== "true") act(JSON.parse(element.dataset[name]));
}

function listen(root) {
  let pointing = false;
  document.addEventListener("pointerdown", () => (pointing = true));
  document.addEventListener("click", ({ target, detail }) => {
    for (const menu of root.querySelectorAll(".menu[open]")) {
      if (!menu.firstChild.contains(target)) menu.open = false;
    }
    // The second click of a double click on Generate would land on Stop.
    if (detail < 2 || !target.closest(".primary")) actOn(target.closest("[data-action]"), "action");
  });
  for (const kind of ["pointerdown", "focusin"]) {
    root.addEventListener(kind, ({ target }) => {
      if (!target.closest("button")) actOn(target.closest("[data-touch]"), "touch");
    });
  }
  root.addEventListener("input", ({ target }) => {
    // After a pick with the mouse the arrow keys should walk the text, not the list.
    if (pointing && target.matches("select")) target.blur();
    if (target.dataset.bind && set(target.dataset.bind, read(target))) {
      remember();
      if (target.dataset.bind.match(/^(recipe|ui\.(form|lanes|strategy))\./)) views.problems.job = [];
      actOn(target, "then");
      views.refresh();
    }
  });
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    pointing = false;
    if (key === "Escape") root.querySelectorAll(".menu[open]").forEach((menu) => (menu.open = false));
    if (key === "Enter" && target.dataset?.enter && !event.shiftKey && !event.isComposing) {
      event.preventDefault();
      return actOn(target, "enter");
    }
    const busy = key === " " ? "input, textarea, select, button, summary" : "input, textarea, select";
    const modified = event.altKey || event.ctrlKey || event.metaKey || event.shiftKey;
    if (!KEYS[key] || modified || target.closest?.(busy)) return;
    event.preventDefault();
    act(KEYS[key]);
  });

  let width = root.clientWidth;
  new ResizeObserver(() => {
    if (width !== root.clientWidth) views.refresh();
    width = root.clientWidth;
  }).observe(root);
  new MutationObserver(() => views.refresh()).observe(document.body, { attributeFilter: ["class"] });
}

export function start({ element, props, server, watch, submit }) {
  loadPlotly(props.plotly);
  const root = element.querySelector(".playground");
  root.innerHTML = props.layout;
  Object.assign(state, JSON.parse(JSON.stringify(props.opening)));
  recall();
  views = new Views(root, server, { act, rebuild: () => jobs.rebuild() });
  jobs = new Jobs(server, submit, views);
  sharing = new Sharing(root, server, views, jobs, act);
  watch("value", () => jobs.receive(props.value));
  listen(root);
  // The example is drawn first: loading a model keeps the server busy for a while.
  views.refresh().then(() => sharing.follow() || jobs.start({ name: "load" }));
}
