// Work on the model goes through Gradio's queue, one job at a time. A new job stops the one before.

import { newestBesides, record } from "./history.js";
import { OFFLINE, problems, report } from "./problems.js";
import { copy, cursor, facts, get, idle, keptFor, set, snapshot, state, ui } from "./state.js";

const BACKGROUND = ["load", "logits"]; // they show no Stop
const SILENCE_MS = 1500; // that a report is overdue, after which the server is asked about the job
const MOST_DENIALS = 6; // a job that was just sent may take a while to be known there

/** `label` and `cause` are those of the click, under which the job's changes are undone.
 * `from` is the tab's state when it began, and `after` the change that came before the click.
 * @typedef {{name: string, position?: number, token?: number, label?: string, cause?: object}} Order
 * @typedef {Order & {id: string, tab: string, made: Map<string, string>, steps: number,
 *   from: Fields, after: unknown, stopping: boolean, abandoned?: boolean}} Running */

export class Jobs {
  /** @type {Running | null} */
  current = null;
  /** @type {(Order & {tab: string})[]} */
  waiting = [];
  /** What was last rebuilt without asking, so that a failure is not repeated for ever. */
  tried = { restore: "", logits: "" };
  watchdog = 0;

  /** @param {import("./server.js").Routes} server @param {(request: object) => void} submit
   * @param {import("./views.js").Views} views */
  constructor(server, submit, views) {
    this.server = server;
    this.submit = submit;
    this.views = views;
    window.addEventListener("playground-failed", () => this.current && this.end([OFFLINE]));
  }

  /** @param {Order} order */
  start(order) {
    if (this.current) {
      // Each press of Step counts, and a run goes on while another model is picked.
      const steps = order.name === "step" && ["step", "restore"].includes(this.current.name);
      if (order.name !== "load" && !steps) this.stop();
      this.waiting.push({ ...order, tab: state.tab });
      return;
    }
    const id = Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join(
      "",
    );
    const { name, position, token } = order;
    const cause = order.cause ?? {};
    this.current = {
      ...order,
      cause,
      id,
      tab: state.tab,
      made: new Map(),
      steps: 0,
      from: copy(ui()),
      after: newestBesides(cause),
      stopping: false,
    };
    if (order.label) report([]);
    state.job = { ...idle(), name, stoppable: !BACKGROUND.includes(name) };
    this.views.sync();
    this.submit({ ...snapshot(), id, name, position, token, saved: keptFor(ui()) });
    this.watch();
  }

  /** Gradio reports nothing when a job cannot be sent, or when the server restarts under it.
   * @param {number} [denials] how often in a row the server has said that it has no such job
   * @param {number} [dueMs] until the next report */
  watch(denials = 0, dueMs = 0) {
    clearTimeout(this.watchdog);
    const timer = setTimeout(async () => {
      const job = this.current;
      const isKnown = job && (await this.server.call("running", job.id));
      if (!job || job !== this.current || timer !== this.watchdog) return;
      if (isKnown === null || (!isKnown && denials + 1 === MOST_DENIALS)) this.end([OFFLINE]);
      else this.watch(isKnown ? 0 : denials + 1);
    }, dueMs + SILENCE_MS);
    this.watchdog = timer;
  }

  stop() {
    this.waiting = [];
    if (!this.current) return;
    this.current.stopping = true;
    this.server.call("stop", this.current.id);
  }

  /** Whether the last thing that the visitor did was to start a job that has changed nothing yet. */
  get isNewestChange() {
    const job = this.current;
    const isOwn = job?.label && !job.abandoned && !BACKGROUND.includes(job.name);
    return Boolean(isOwn && job.after && job.after === newestBesides(job.cause));
  }

  /** Stops the job, and lets it change nothing more. */
  abandon() {
    if (!this.current?.label || BACKGROUND.includes(this.current.name)) return;
    this.stop();
    this.current.abandoned = true;
  }

  /** Rebuilds whatever the server says that it lacks. @param {View} view */
  mend({ missing = [] }) {
    const runs = missing.map((id) => /** @type {{text?: string} | undefined} */ (state.kept[id]));
    state.missing = missing.length > 0;
    state.missing_text = runs
      .map((run) => run?.text)
      .filter(Boolean)
      .join("\n\n");
    if (!state.missing) this.tried.restore = "";
    const name = state.missing ? "restore" : "logits";
    const what = state.missing ? String(missing) : `${facts().runs} ${cursor()} ${facts().needs}`;
    const needed = state.missing || facts().needs_logits;
    if (!needed || this.current || this.tried[name] === what) return this.views.sync();
    this.tried[name] = what;
    this.start({ name });
  }

  /** @param {JobReport | null} given */
  receive(given) {
    const job = this.current;
    if (!job || given?.id !== job.id) return;
    const { changes, kept, message, share, pace, steps, done, problems: faults } = copy(given);
    this.watch(0, 1000 * pace);
    if (job.stopping && !done) this.server.call("stop", job.id); // it was still in the queue
    Object.assign(state.kept, kept);
    Object.assign(state.job, { message, share });
    // Each change is made once, so that the visitor can move on while the job runs.
    const fresh = Object.entries(changes).filter(
      ([at, to]) => job.made.get(at) !== JSON.stringify(to),
    );
    const change = () => {
      for (const [path, value] of fresh) {
        const place = path.replace(/^ui\./, `tabs.${job.tab}.`);
        const made = job.made.get(path);
        const was = made ? JSON.parse(made) : job.from[path.replace(/^ui\./, "")];
        job.made.set(path, JSON.stringify(value));
        set(place, withAdded(value, was, get(place)));
      }
    };
    // An undo goes back to the earlier run, and leaves the new one among the branches.
    if (fresh.length && !job.abandoned)
      record(job.label ?? job.name, job.cause, change, (at) => at.endsWith(".branches"));
    const grew = steps !== job.steps && job.made.size > 0;
    job.steps = steps;
    if (done) this.end(faults);
    else if (fresh.length || grew) this.views.refresh();
    else this.views.sync();
  }

  /** @param {Problem[]} faults */
  end(faults) {
    const { name } = /** @type {Running} */ (this.current);
    [this.current, state.job] = [null, idle()];
    // A model that fails to load must not hide why a run could not be rebuilt.
    if (faults.length && !(name === "load" && problems.job.length)) report(faults, name);
    if (!faults.length && name !== "logits") this.tried.logits = "";
    if (faults[0] === OFFLINE) this.tried.restore = "";
    this.views.jobEnded();
    // A job reads the tab on show, so one that was ordered in another tab is dropped.
    this.waiting = this.waiting.filter((order) => order.tab === state.tab || order.name === "load");
    const next = this.waiting.shift();
    if (next) this.start(next);
    this.views.refresh();
  }
}

/** A job's `value` for a field. If that is a list of branches, it gains those that the visitor has
 * added since the job saw it as `was`. @param {unknown} value @param {unknown} was
 * @param {unknown} now */
function withAdded(value, was, now) {
  if (!Array.isArray(value) || !Array.isArray(was) || !Array.isArray(now)) return value;
  const known = new Set([...value, ...was].map((item) => item?.run));
  return [...value, ...now.filter((item) => item?.run && !known.has(item.run))];
}
