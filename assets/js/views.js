// Asks the server for the panels and shows them. One request is in flight at a time, and when it
// returns the newest state goes next, so the last position of a drag always wins.

import { findAll, showProblems, sync } from "./bindings.js";
import { draw } from "./charts.js";
import { snapshot, state } from "./state.js";

const REST_MS = 160;
const OFFLINE = ["", "The server cannot be reached. What you typed is still here; try again."];
const painted = () => new Promise((done) => (document.hidden ? done() : requestAnimationFrame(() => setTimeout(done))));

function latestOnly(work, finished) {
  let again = false;
  async function ask() {
    again = true;
    if (ask.running) return;
    ask.running = true;
    try {
      while (again) {
        again = false;
        await work();
      }
    } finally {
      ask.running = false;
      finished();
    }
  }
  return ask;
}

export class Views {
  problems = { view: [], slow: [], job: [] };
  focus = null;
  reveal = null; // a panel to scroll to, once it is drawn

  constructor(root, server, { act, rebuild }) {
    Object.assign(this, { root, server, act, rebuild });
    this.quick = latestOnly(() => this.update(false), () => this.markBusy());
    this.slow = latestOnly(() => this.update(true), () => this.markBusy());
  }

  refresh() {
    clearTimeout(this.resting);
    this.resting = setTimeout(() => {
      this.resting = null;
      this.slow();
    }, REST_MS);
    this.sync();
    return this.quick();
  }

  sync() {
    showProblems(this.root, [...this.problems.job, ...this.problems.view, ...this.problems.slow]);
    sync(this.root);
    this.markBusy();
  }

  markBusy() {
    const busy = this.resting || this.quick.running || this.slow.running || "stoppable" in state.job;
    this.root.ariaBusy = Boolean(busy);
  }

  panels() {
    return Object.fromEntries(findAll(this.root, "[data-panel]").map((p) => [p.dataset.panel, p]));
  }

  async update(slow) {
    const panels = this.panels();
    const each = (value) => Object.fromEntries(Object.entries(panels).map(([n, p]) => [n, value(p)]));
    const sent = snapshot();
    const request = {
      ...sent,
      slow,
      unfolded: state.options && state.unfolded,
      dark: document.body.classList.contains("dark"),
      widths: each((panel) => (panel.matches(".plot") ? roomFor(panel) : 0)),
      shown: each((panel) => panel.dataset.digest ?? ""),
    };
    const reply = await this.server.view(request).catch(() => null);
    if (!slow) this.problems.view = reply?.problems ?? [OFFLINE];
    // A slow answer to older settings would mark the wrong token; a newer one is on its way.
    const stale = slow && JSON.stringify(sent) !== JSON.stringify(snapshot());
    if (!reply || stale || sent.tab !== state.tab) return this.sync();

    if (slow) this.problems.slow = reply.problems;
    const facts = (state.known[sent.tab] ??= {});
    const reshaped = Object.entries(reply.facts).some(([k, v]) => typeof v === "boolean" && v !== !!facts[k]);
    Object.assign(facts, reply.facts);
    const order = Object.keys(panels).filter((name) => name in reply.panels);
    for (const name of order) this.showHtml(panels[name], reply.panels[name]);
    this.sync();
    this.revealCursor();
    for (const name of order.filter((name) => "figure" in reply.panels[name])) {
      await draw(panels[name], JSON.parse(reply.panels[name].figure), this.act);
      panels[name].dataset.digest = reply.panels[name].digest;
      await painted();
    }
    if (!slow && this.reveal in panels) this.goTo(panels[this.reveal]);
    if (reshaped) this.refresh(); // a card came or went, so the figures have other widths
    if (reply.rebuild) this.rebuild();
  }

  goTo(panel) {
    this.reveal = null;
    findAll(this.root, '.contents [aria-pressed="true"]')[0]?.scrollIntoView({ block: "nearest", inline: "center" });
    panel.closest(".card, .lanes").scrollIntoView({ block: "nearest" });
    if (!document.activeElement?.checkVisibility() || document.activeElement === document.body) {
      (panel.closest("[tabindex]") ?? panel.querySelector("[tabindex]"))?.focus({ preventScroll: true });
    }
  }

  showHtml(panel, { html, digest }) {
    if (html === undefined) return;
    const had = panel.contains(document.activeElement) && document.activeElement.dataset.key;
    panel.innerHTML = html; // the server has escaped every string in it
    panel.dataset.digest = digest;
    const find = (key) => key && panel.querySelector(`[data-key="${CSS.escape(key)}"]`);
    const wanted = find(this.focus);
    if (wanted) this.focus = null;
    (wanted || find(had) || null)?.focus({ preventScroll: !wanted });
  }

  /** Scrolls the strip, and never the page, to the newest token or to a mark that has moved. */
  revealCursor() {
    const strip = this.panels().strip;
    const { run, cursor } = state.tabs[state.tab];
    const [was, change] = [this.revealed ?? {}, state.known[state.tab].change];
    this.revealed = { run, cursor, change };
    let target = state.job.stoppable && strip?.lastElementChild;
    if (run !== was.run || cursor !== was.cursor) target ||= strip?.querySelector(".current");
    else if (change !== was.change) target ||= strip?.querySelector(".changed");
    if (!target) return;
    const [box, token] = [strip.getBoundingClientRect(), target.getBoundingClientRect()];
    if (token.top < box.top || token.bottom > box.bottom) strip.scrollTop += token.top - box.top - 30;
  }
}

function roomFor(plot) {
  const card = plot.closest(".card");
  return Math.max(0, Math.floor(card.clientWidth - 2 * parseFloat(getComputedStyle(card).paddingLeft)));
}
