// Keeps the distribution on show in step with its chain. While the engine's answer is for other
// settings, a preview stands in for it.

import { distribution } from "./distribution.js";
import { draw, roomFor } from "./dom.js";
import { preview, previewable, unpack } from "./preview.js";
import { get, same, snapshot } from "./state.js";

const MOST_BYTES = 48e6; // of logits
const MOST_AT_ONCE = 4;
const REHEARSAL = [
  { type: "temperature", value: 0.9 },
  { type: "top_p", p: 0.99 },
];

export class Sliders {
  /** The newest answer for each slot. @type {Map<HTMLElement, Distribution>} */
  answers = new Map();
  /** By name, the oldest first. Null if the server had none. @type {Map<string, Basis | null>} */
  bases = new Map();
  /** @type {Set<string>} */
  fetching = new Set();
  /** The width of the distribution on show. Measuring it forces a layout, so a preview does not. */
  room = 0;

  /** @param {Server} server @param {() => void} arrived is called when a basis has come */
  constructor(server, arrived) {
    this.server = server;
    this.arrived = arrived;
  }

  /** @returns {[HTMLElement, Distribution] | undefined} */
  onShow() {
    return [...this.answers].find(([slot]) => !slot.closest("[hidden]"));
  }

  /** The chain of the distribution on show, and whether the browser can preview it. */
  chain() {
    const live = this.onShow()?.[1].live;
    if (!live) return null;
    const stages = get(live.path);
    return { path: live.path, stages, previewed: Boolean(live.basis && previewable(stages)) };
  }

  /** Draws the best that is known. "waiting" means that a basis is on its way, and "behind" that
   * only the engine can answer. @returns {"drawn" | "waiting" | "behind"} */
  draw(measure = false) {
    const [slot, answer] = this.onShow() ?? [];
    if (!slot || !answer) return "drawn";
    const { live } = answer;
    const exact = !live || same(get(live.path), live.chain);
    const stages = !exact && live.basis ? previewable(get(live.path)) : null;
    const basis = live?.basis ? this.bases.get(live.basis) : null;
    const previewed = stages && basis ? preview(basis, stages, answer.picked) : null;
    if (measure || !this.room) this.room = roomFor(slot);
    const forNewcomers = Boolean(slot.closest("[data-for-newcomers]"));
    draw(slot, distribution({ ...answer, ...previewed }, this.room, forNewcomers));
    slot.dataset.source = exact ? "engine" : previewed ? "preview" : "earlier";
    if (exact || previewed) return "drawn";
    return stages && basis === undefined ? "waiting" : "behind";
  }

  /** Gets the basis of a step, unless it is here or on its way.
   * @param {string | null | undefined} name @param {number} cursor */
  async fetch(name, cursor) {
    if (!name || this.bases.has(name) || this.fetching.has(name)) return;
    if (this.fetching.size >= MOST_AT_ONCE) return;
    this.fetching.add(name);
    const packed = await this.server.basis(snapshot(cursor));
    this.bases.set(name, null);
    if (packed) {
      const basis = unpack(packed); // it has another name if the settings changed meanwhile
      this.bases.set(basis.name, basis);
      // So that the first move finds the code compiled.
      if (this.bases.size <= 2) preview(basis, previewable(REHEARSAL) ?? [], null);
      const most = MOST_BYTES / packed.byteLength;
      for (const old of [...this.bases.keys()].slice(0, -Math.ceil(most))) this.bases.delete(old);
    }
    this.fetching.delete(name);
    this.arrived();
  }

  /** The server may have more logits now. */
  askAgain() {
    for (const [name, basis] of this.bases) if (!basis) this.bases.delete(name);
  }
}
