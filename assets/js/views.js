// Decides when to ask the server for panels. A step that was drawn ahead, or a slider that can be
// previewed, is shown at once, and the server is asked only when the input rests.

import { StepsAhead } from "./ahead.js";
import { bind, bindControls } from "./bindings.js";
import { Focus } from "./focus.js";
import { Panels } from "./panels.js";
import { OFFLINE, problems, showProblems } from "./problems.js";
import { Sliders } from "./sliders.js";
import { cursor, facts, same, snapshot, state, ui } from "./state.js";

const REST_MS = 300;
const GLIDE_MS = 120; // as in assets/css/drawings.css
const RETRY_MS = 3000;
const NEIGHBOURS = [1, -1, 2, -2]; // whose logits are fetched, once a slider has moved

/** Runs `work` once at a time. Asked meanwhile, it runs once more, so the newest state wins. */
class Latest {
  /** @type {Promise<void> | null} */
  running = null;
  again = false;

  /** @param {() => Promise<void>} work @param {() => void} finished */
  constructor(work, finished) {
    this.work = work;
    this.finished = finished;
  }

  /** Resolves when no more is asked for. */
  ask() {
    this.again = true;
    this.running ??= this.repeat();
    return this.running;
  }

  async repeat() {
    try {
      while (this.again) {
        this.again = false;
        await this.work();
      }
    } finally {
      this.running = null;
      this.finished();
    }
  }
}

export class Views {
  /** A panel to scroll to, once it is drawn. @type {Extract<Action, {do: "Reveal"}> | null} */
  reveal = null;
  /** Whether a change has been shown that the server has not been told of. */
  deferred = false;
  /** Whether the run on show is still being written, so that no step is drawn ahead. */
  growing = true;
  hasDragged = false;
  movedAt = -Infinity;
  /** It counts the jobs that have ended, since each may change what the server can draw. */
  epoch = 0;
  restTimer = 0;
  /** @type {Record<string, number>} */
  widths = {};
  /** How many other calls to the server are under way. */
  calls = 0;
  /** They are told of each reply for the newest state. @type {((view: View) => void)[]} */
  onView = [];
  /** They are told of every change to the page. @type {(() => void)[]} */
  onSync = [];

  /** @param {HTMLElement} root @param {Server} server @param {string} plotly its address
   * @param {(actions: Action[]) => void} act */
  constructor(root, server, plotly, act) {
    this.root = root;
    this.server = server;
    const markBusy = () => this.markBusy();
    this.focus = new Focus(root);
    this.sliders = new Sliders(server, () => this.basisArrived());
    this.panels = new Panels(root, this.sliders, plotly, act, markBusy);
    this.ahead = new StepsAhead(server, () => this.prefetch());
    this.quick = new Latest(() => this.update(false), markBusy);
    this.slow = new Latest(() => this.update(true), markBusy);
  }

  /** Anything may have changed. */
  refresh() {
    this.deferred = false;
    this.sync();
    this.waitForRest();
    return this.quick.ask();
  }

  /** The panels that this change affects can wait until the input rests. */
  defer() {
    this.deferred = true;
    this.root.classList.add("behind");
    this.sync();
    this.waitForRest();
    this.prefetch();
  }

  /** Only the cursor has changed. */
  stepped() {
    this.ahead.require(this.stepsKey());
    const step = this.ahead.steps.get(cursor());
    if (!step) return void this.refresh();
    this.show(step);
    if (this.sliders.draw() === "behind") this.refresh();
    else this.defer();
  }

  /** Only the number at `path` has changed. @param {string} path @param {boolean} dragged */
  adjusted(path, dragged) {
    const chain = this.sliders.chain();
    const inTheChain = chain !== null && path.startsWith(`${chain.path}.`);
    this.hasDragged ||= inTheChain;
    const midDrag = dragged && performance.now() - this.movedAt < GLIDE_MS;
    // Bars that glided after each move of a drag would only lag behind the pointer.
    this.sliders.onShow()?.[0].classList.toggle("dragged", midDrag);
    this.movedAt = performance.now();
    const remixed = this.sliders.onShow()?.[1].live?.remixed;
    const isFollowed = Boolean(remixed) && path.startsWith(`${remixed}.`);
    const canWait = inTheChain ? this.sliders.draw() !== "behind" : dragged && !isFollowed;
    if (canWait && midDrag && this.deferred) {
      bindControls(this.root, path); // nothing else has changed since the move before
      this.waitForRest();
    } else if (canWait) this.defer();
    else this.refresh();
  }

  /** Counts the page as busy until `work` is done. @template T @param {Promise<T>} work */
  async during(work) {
    this.calls += 1;
    this.markBusy();
    try {
      return await work;
    } finally {
      this.calls -= 1;
    }
  }

  jobEnded() {
    this.epoch += 1;
    this.sliders.askAgain();
  }

  sync() {
    showProblems(this.root);
    bind(this.root);
    this.panels.scrollStrips();
    this.panels.scrollDrawings();
    this.focus.keep();
    this.markBusy();
    for (const listener of this.onSync) listener();
  }

  get isBusy() {
    const drawing = this.quick.running || this.slow.running || this.panels.charts.isBusy;
    return Boolean(this.restTimer || this.calls || state.job.name || drawing);
  }

  markBusy() {
    this.root.ariaBusy = String(this.isBusy);
    // Fetching ahead changes nothing on the page, so a screen reader need not wait for it.
    this.root.classList.toggle(
      "prefetching",
      this.ahead.fetching || this.sliders.fetching.size > 0,
    );
  }

  waitForRest() {
    clearTimeout(this.restTimer);
    this.restTimer = setTimeout(() => {
      this.restTimer = 0;
      this.root.querySelector(".dragged")?.classList.remove("dragged");
      if (this.deferred) this.quick.ask();
      this.deferred = false;
      this.slow.ask();
      this.prefetch();
    }, REST_MS);
    this.markBusy();
  }

  request() {
    const dark = document.body.classList.contains("dark");
    return { ...snapshot(), dark, widths: this.widths, shown: this.panels.digests() };
  }

  /** @param {boolean} atRest */
  async update(atRest) {
    if (!atRest) this.widths = this.panels.widths();
    const sent = snapshot();
    const reply = await this.server.view({ ...this.request(), at_rest: atRest });
    if (sent.tab !== state.tab) return;
    const isNewest = same(sent, snapshot());
    if (!reply) {
      if (atRest) return;
      problems.view = [OFFLINE];
      setTimeout(() => problems.view[0] === OFFLINE && this.refresh(), RETRY_MS);
      return this.sync();
    }
    // A slow answer to older settings would mark the wrong token; a newer one is on its way.
    if (atRest && !isNewest) return;
    problems[atRest ? "rest" : "view"] = reply.problems;
    const { panels = {}, facts = {} } = reply;
    if (this.deferred && sent.ui.cursor !== ui().cursor) {
      // The visitor has moved on to a step that was drawn ahead.
      const others = Object.entries(panels).filter(([, content]) => !content.step);
      this.show({ panels: Object.fromEntries(others), facts: {} });
    } else {
      this.show({ panels, facts });
    }
    if (!atRest) this.afterQuickView(reply, isNewest);
    this.sync();
    if (isNewest && (!atRest || facts.needs_logits)) this.arrive(reply);
    if (!same(this.widths, this.panels.widths())) this.refresh(); // a card came or went
  }

  /** @param {View} reply @param {boolean} isNewest */
  afterQuickView(reply, isNewest) {
    this.growing = reply.growing !== false || Boolean(reply.missing?.length);
    if (!isNewest && !this.quick.again) this.deferred = true;
    if (isNewest) this.root.classList.remove("behind");
    if (!isNewest && !this.restTimer) this.waitForRest();
    this.sliders.draw(true);
    this.prefetch();
  }

  /** The page now shows the newest state. @param {View} reply */
  arrive(reply) {
    this.focus.grant();
    if (this.reveal && !(this.reveal.after_job && state.job.name)) {
      this.panels.reveal(this.reveal);
      this.reveal = null;
    }
    for (const listener of this.onView) listener(reply);
  }

  /** @param {Drawn} drawn */
  show(drawn) {
    this.panels.show(drawn.panels);
    Object.assign(facts(), drawn.facts);
  }

  /** All that a step's panels depend on, but for the cursor and a chain that can be previewed. */
  stepsKey() {
    const aside = ["cursor", ...state.features[state.tab].aside];
    const fields = Object.entries(ui()).filter(([name]) => !aside.includes(name));
    const chain = this.sliders.chain();
    const samplers = chain && [state.recipe.seed, chain.previewed || chain.stages];
    return JSON.stringify([state.tab, fields, samplers, this.widths, this.epoch]);
  }

  /** Fetches what the next step or the next move of a slider will need. */
  prefetch() {
    if (!this.growing) {
      this.ahead.require(this.stepsKey());
      const live = this.sliders.onShow()?.[1].live;
      this.sliders.fetch(live?.basis, cursor());
      const differs = this.hasDragged || (live && this.sliders.chain()?.previewed && !live.chain);
      for (const by of differs ? NEIGHBOURS : []) {
        this.sliders.fetch(basisOf(this.ahead.steps.get(cursor() + by)), cursor() + by);
      }
      // After any other change, wait: the next keystroke would make the steps useless.
      if (this.deferred || !this.restTimer) {
        this.ahead.fetch(() => this.request(), cursor(), facts(), !this.restTimer);
      }
    }
    this.markBusy();
  }

  basisArrived() {
    const [slot] = this.sliders.onShow() ?? [];
    const isWaiting = slot?.dataset.source === "earlier";
    if (isWaiting && this.sliders.draw() === "behind" && this.deferred) this.refresh();
    this.prefetch();
  }
}

/** @param {Drawn | undefined} step @returns {string | undefined} */
function basisOf(step) {
  const found = Object.values(step?.panels ?? {}).find(({ kind }) => kind === "distribution");
  return found && JSON.parse(found.text).live?.basis;
}
