// Carries out actions: the small objects that playground/ui/actions.py writes into the page.

import { record, travel, valuesOf } from "./history.js";
import { saveImage } from "./images.js";
import { OFFLINE, problems, report } from "./problems.js";
import { downloadText } from "./sharing.js";
import { copy, cursor, facts, get, has, set, state } from "./state.js";
import { othersWork } from "./storage.js";

const PLAY_MS = 700;

export class Actions {
  /** These three are missing from a saved page. @type {import("./jobs.js").Jobs | undefined} */
  jobs;
  /** @type {import("./sharing.js").Sharing | undefined} */
  sharing;
  /** @type {import("./uploads.js").Uploads | undefined} */
  uploads;
  /** Is told when the visitor has gone to another tab. */
  onTab = () => {};
  player = 0;
  /** The lists that have changed since they were drawn, whose buttons name the old places. */
  editedLists = new Set();

  /** @param {import("./views.js").Views} views @param {Work} opening */
  constructor(views, opening) {
    this.views = views;
    this.opening = opening;
  }

  /** Refuses a change to a list whose controls have yet to be redrawn. @param {string} path */
  refuses(path) {
    const isOutOfDate = [...this.editedLists].some((list) => `${path}.`.startsWith(`${list}.`));
    if (isOutOfDate && problems.view.includes(OFFLINE)) {
      report([["", "That change was not made, because its list could not be redrawn."]]);
      this.views.sync();
    }
    return isOutOfDate;
  }

  /** @param {Action[]} given @param {string} [label] names it for Undo */
  act(given, label = "") {
    const edits = given.filter((action) => action.do === "Move" || action.do === "Remove");
    if (edits.some((action) => this.refuses(action.path))) return;
    // A tab that runs nothing itself says where a job is to be done.
    const here = ["load", ...(facts().own_jobs ?? [])];
    const leaves =
      this.jobs && given.some((action) => action.do === "Job" && !here.includes(action.name));
    const actions = leaves ? [...(facts().before_job ?? []), ...given] : given;
    const [tab, cause] = [state.tab, {}];
    /** @type {string[]} */
    let changed = [];
    record(label, cause, () => {
      changed = actions.flatMap((action) => this.change(action));
    });
    if (changed.some((path) => !/^ui\.(cursor|stage|node)$/.test(path))) report([]);
    const repaint = actions.map((action) => this.perform(action, label, cause)).includes(true);
    if (tab !== state.tab) {
      [problems.view, problems.rest, state.missing, this.views.growing] = [[], [], false, true];
      this.play(false);
      this.onTab();
    }
    const only = (/** @type {string} */ path) => changed.every((each) => each === path);
    if (repaint) this.views.refresh();
    else if (!changed.length) this.views.sync();
    else if (only("ui.cursor")) this.views.stepped();
    else if (only("ui.stage")) this.views.defer();
    else this.views.refresh();
  }

  /** The part of an action that changes the state. Returns the paths that changed.
   * @param {Action} action @returns {string[]} */
  change(action) {
    /** @param {Fields} values */
    const setAll = (values) => Object.keys(values).filter((path) => set(path, values[path]));
    switch (action.do) {
      case "Set":
        return setAll(action.values);
      case "Toggle":
        return setAll({ [action.path]: !get(action.path) });
      case "Shuffle":
        return setAll({ [action.path]: Math.floor(Math.random() * 100_000) });
      case "Walk": {
        const last = (facts().count ?? 0) - 1;
        const to = Math.max(0, Math.min(last, cursor() + action.by));
        return last < 0 || to === cursor() ? [] : setAll({ "ui.cursor": to });
      }
      case "Push":
      case "Move":
      case "Remove": {
        const list = /** @type {{run?: string}[]} */ (copy(get(action.path) ?? []));
        const index = edit(list, action);
        if (action.do !== "Push") this.editedLists.add(action.path);
        return setAll({ [action.path]: list, ...(action.select && { [action.select]: index }) });
      }
      case "Command":
        return setAll(this.workFor(action.name));
      default:
        return [];
    }
  }

  /** The work that a command puts in the place of the present one. @param {string} command */
  workFor(command) {
    const other = command === "recover" ? othersWork() : null;
    Object.assign(state.kept, other?.kept);
    const work = command === "reset" ? this.opening : other?.work;
    return Object.fromEntries(work ? valuesOf(work).filter(([path]) => has(path)) : []);
  }

  /** The rest of an action. Returns whether every panel may have changed.
   * @param {Action} action @param {string} label @param {object} cause @returns {boolean} */
  perform(action, label, cause) {
    switch (action.do) {
      case "Set":
      case "Toggle":
      case "Shuffle":
      case "Push":
        return false;
      case "Move":
      case "Remove":
        return true;
      case "Walk":
        if (label !== "Play") this.play(false);
        return false;
      case "Job":
        this.play(false);
        this.jobs?.start({ ...action, label, cause });
        return false;
      case "Focus":
        this.views.focus.wanted = action.key;
        return true;
      case "Reveal":
        this.views.reveal = action;
        return true;
      case "Export":
        this.sharing?.export(action.kind);
        return false;
      case "Copy":
        this.sharing?.copy(action.text, action.do);
        return false;
      case "SaveImage":
        this.views.refresh().then(() => saveImage(this.views.panels, action.panel, action.format));
        return false;
      case "Download":
        downloadText(action.name, String(state.kept[action.id]));
        return false;
      case "Upload":
        this.uploads?.choose(action);
        return false;
      case "Command":
        return this.command(action.name);
    }
  }

  /** @param {Extract<Action, {do: "Command"}>["name"]} name @returns {boolean} */
  command(name) {
    switch (name) {
      case "play":
        this.play(!state.playing);
        return false;
      case "stop":
        this.jobs?.stop();
        return false;
      case "open":
        this.sharing?.picker?.click();
        return false;
      case "theme":
        document.body.classList.toggle("dark");
        return true;
      case "undo":
      case "redo":
        if (name === "redo" || !this.jobs?.isNewestChange) travel(name);
        this.jobs?.abandon();
        report([]);
        return true;
      case "recover":
        if (othersWork()) this.jobs?.abandon();
        else report([["", "No other window of this browser has saved different work."]]);
        return true;
      case "reset":
        this.jobs?.abandon();
        return true;
    }
  }

  /** @param {boolean} on */
  play(on) {
    clearInterval(this.player);
    state.playing = on;
    if (!on) return;
    const atTheEnd = () => cursor() >= (facts().count ?? 0) - 1;
    if (atTheEnd()) this.act([{ do: "Walk", by: -Infinity }], "Play");
    this.player = setInterval(() => {
      if (atTheEnd() && !state.job.stoppable) this.play(false);
      this.act([{ do: "Walk", by: 1 }], "Play");
    }, PLAY_MS);
  }
}

/** Edits `list` in place. Returns the index that deserves the attention.
 * @param {{run?: string}[]} list @param {Extract<Action, {do: "Push" | "Move" | "Remove"}>} action */
function edit(list, action) {
  if (action.do === "Push") {
    const index = list.findIndex(({ run }) => run !== undefined && run === action.item.run);
    return index >= 0 ? index : list.push(action.item) - 1;
  }
  const taken = list.splice(action.index, 1);
  if (action.do === "Remove") return Math.min(action.index, list.length - 1);
  list.splice(action.to, 0, ...taken);
  return action.to;
}
