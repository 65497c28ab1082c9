// Puts what the server drew into the page's slots.

import { Charts } from "./charts.js";
import { closest, findAll, patch, roomFor } from "./dom.js";
import { cursor, facts, state } from "./state.js";

export class Panels {
  /** What the strip was last scrolled for. */
  scrolledFor = { step: "", change: /** @type {unknown} */ (null) };
  /** @type {Set<HTMLElement>} */
  redrawn = new Set();

  /** @param {HTMLElement} root @param {import("./sliders.js").Sliders} sliders
   * @param {ConstructorParameters<typeof Charts>} charts */
  constructor(root, sliders, ...charts) {
    this.root = root;
    this.sliders = sliders;
    this.charts = new Charts(...charts);
  }

  /** The slots of the header and of the tab on show, but for those that are folded away. */
  slots() {
    const open = findAll(this.root, "[data-panel]").filter((slot) => !slot.hidden);
    return Object.fromEntries(open.map((slot) => [slot.dataset.panel ?? "", slot]));
  }

  widths() {
    const figures = Object.entries(this.slots()).filter(([, slot]) => slot.matches(".plot"));
    return Object.fromEntries(figures.map(([name, slot]) => [name, roomFor(slot)]));
  }

  digests() {
    const slots = Object.entries(this.slots());
    return Object.fromEntries(slots.map(([name, slot]) => [name, slot.dataset.digest ?? ""]));
  }

  /** A distribution is only stored here: `Sliders` draws it. @param {Drawn["panels"]} panels */
  show(panels) {
    for (const [name, slot] of Object.entries(this.slots())) {
      const content = panels[name];
      if (!content || content.digest === slot.dataset.digest) continue;
      slot.dataset.digest = content.digest;
      this.sliders.answers.delete(slot);
      if (content.kind === "chart") {
        this.charts.draw(slot, JSON.parse(content.text));
        continue;
      }
      this.charts.remove(slot);
      if (content.kind === "distribution") {
        this.sliders.answers.set(slot, JSON.parse(content.text));
        continue;
      }
      const echoes = findAll(this.root, `[data-echo="${name}"]`);
      for (const place of [slot, ...echoes]) patch(place, content.text);
      if (slot.matches(".plot")) this.redrawn.add(slot);
    }
  }

  /** Call it after every other change, since it forces a layout. */
  scrollDrawings() {
    for (const slot of this.redrawn) scrollToItsFocus(slot);
    this.redrawn.clear();
  }

  /** Scrolls the strip, and never the page, to the newest token or to a mark that has moved. */
  scrollStrips() {
    const was = this.scrolledFor;
    const now = { step: `${state.tab} ${facts().runs} ${cursor()}`, change: facts().change };
    this.scrolledFor = now;
    for (const strip of findAll(this.root, ".strip")) {
      const follows = state.job.stoppable && !strip.matches(".still");
      let target = follows ? strip.lastElementChild : null;
      if (now.step !== was.step) target ??= strip.querySelector(".current");
      else if (now.change !== was.change) target ??= strip.querySelector(".changed");
      if (!target) continue;
      const [box, token] = [strip.getBoundingClientRect(), target.getBoundingClientRect()];
      if (token.top < box.top || token.bottom > box.bottom) {
        strip.scrollTop += token.top - box.top - (box.height - token.height) / 2;
      }
    }
  }

  /** Scrolls the page to a panel. @param {Extract<Action, {do: "Reveal"}>} action */
  reveal({ panel, only_if_unseen, after_job }) {
    const slot = this.slots()[panel];
    if (only_if_unseen && slot?.getBoundingClientRect().top < 0.75 * window.innerHeight) return;
    const card = closest(slot, ".card")?.getBoundingClientRect();
    if (after_job && card && (card.bottom < 0 || card.top > window.innerHeight)) return;
    this.scrolledFor.step = ""; // the visitor may have scrolled a text away from its current token
    this.scrollStrips();
    closest(slot, ".card")?.scrollIntoView({ block: "nearest" });
    // The card may be taller than the window. A drawing's frame keeps its own sideways scroll.
    (slot?.matches(".plot") ? slot.parentElement : slot)?.scrollIntoView({ block: "nearest" });
    slot?.querySelector(".tok.current")?.scrollIntoView({ block: "nearest" });
  }
}

/** Scrolls a drawing's own frame to the point that it names, or to its selected item.
 * @param {HTMLElement} slot */
function scrollToItsFocus(slot) {
  const frame = /** @type {HTMLElement} */ (slot.parentElement);
  const selected = slot.querySelector(".selected")?.getAttribute("style");
  const named = slot.querySelector("svg")?.dataset.focus;
  const [x, y] = (named ?? selected)?.match(/-?[\d.]+/g)?.map(Number) ?? [];
  if (x === undefined) return;
  const margin = 40;
  const [left, top] = [x - frame.scrollLeft, y - frame.scrollTop];
  if (x < frame.clientWidth - margin)
    frame.scrollLeft = 0; // so that a tree's root shows too
  else if (left < margin || left > frame.clientWidth - margin)
    frame.scrollLeft = x - frame.clientWidth / 2;
  if (top < 10 || top > frame.clientHeight - 10) frame.scrollTop = y - frame.clientHeight / 2;
}
