// Underlines the glossary's terms, and shows a definition on hover, on focus or on a tap.
// The underlines are CSS highlights, so the page's elements stay as the server drew them.
// A term is looked up only when it is pointed at, so drawing a step or a drag costs nothing more.

import { closest, findAll } from "./dom.js";
import { placeTip } from "./drawings.js";

const REST_MS = 200;
/** Users' and models' own text, and names whose words are not meant as terms. */
const LEFT_ALONE = `bdi, .playground [dir], pre, textarea, option, h1, cite, [role="tab"], .mono,
  .xtick, .ytick, .textpoint, .hoverlayer, .formula, .problem, .glossary, .tip, .definition,
  [hidden], [inert]`;
/** A tap on one of these acts, so it shows no definition. */
const CONTROLS = 'button, select, summary, [role="button"]';
/** Terms in these have a definition, but no underline. */
const NOT_UNDERLINED = `svg, ${CONTROLS}`;
/** A term is underlined once in each of these. */
const SECTIONS = ".card, .stage, .bar, header, .tab";
const NEXT_TERM = "Press ? for the next term.";

/** @typedef {{name: string, means: string}} Entry */
/** @typedef {{range: Range, entry: Entry}} Mention */

/** The first mention of each term. @param {Mention[]} mentions */
const firsts = (mentions) =>
  mentions.filter(({ entry }, index) => mentions.findIndex((m) => m.entry === entry) === index);

export class Glossary {
  /** By each form in lower case. @type {Map<string, Entry>} */
  entries = new Map();
  /** The term that the key "?" has reached. @type {Entry | null} */
  reached = null;
  timer = 0;

  /** @param {HTMLElement} root It holds the list that playground/ui/glossary.py draws. */
  constructor(root) {
    this.root = root;
    for (const term of findAll(root, ".glossary dt")) {
      const entry = { name: term.textContent, means: term.nextElementSibling?.textContent ?? "" };
      for (const form of [entry.name, ...JSON.parse(term.dataset.also ?? "[]")]) {
        this.entries.set(form.toLowerCase(), entry);
      }
    }
    const forms = [...this.entries.keys()]
      .sort((a, b) => b.length - a.length)
      .map((form) => form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
    this.pattern = new RegExp(`(?<![\\p{L}\\d-])(?:${forms.join("|")})(?![\\p{L}\\d-])`, "giu");
    this.tip = Object.assign(document.createElement("div"), { className: "definition" });
    Object.assign(this.tip, { hidden: true, role: "tooltip", ariaLive: "polite" });
    root.append(this.tip);
    for (const kind of /** @type {const} */ (["pointermove", "pointerup"])) {
      root.addEventListener(kind, (event) => this.point(event));
    }
    root.addEventListener("pointerleave", (event) => event.pointerType === "touch" || this.hide());
    root.addEventListener("focusin", () => {
      this.reached = null;
    });
    // A drawing keeps its own keys from the page, so these listen on the way down.
    root.addEventListener("keydown", (event) => this.press(event), true);
    root.addEventListener("keyup", ({ key, target }) => {
      const amongItems = ["ArrowUp", "ArrowDown"].includes(key) && closest(target, ".item");
      if (target instanceof Element && (key === "Tab" || amongItems)) this.describe(target);
    });
  }

  /** Looks for the terms again, once the page has stopped changing. */
  schedule() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.mark(), REST_MS);
  }

  mark() {
    const sections = Map.groupBy(this.mentions(this.root, NOT_UNDERLINED), ({ range }) =>
      closest(range.startContainer.parentElement, SECTIONS),
    );
    const ranges = [...sections.values()].flatMap(firsts).map(({ range }) => range);
    // A browser with no highlights shows no underline, and the definitions still appear.
    CSS.highlights?.set("term", new Highlight(...ranges));
  }

  /** The terms in `text`, with their places. @param {string} text */
  *matches(text) {
    for (const { 0: form, index } of text.matchAll(this.pattern)) {
      const entry = this.entries.get(form.toLowerCase());
      // "DRY" is a term, and "dry" is not.
      const isAnotherWord = /^[A-Z]+$/.test(entry?.name ?? "") && /^[a-z]+$/.test(form);
      if (entry && !isAnotherWord) yield { entry, start: index, end: index + form.length };
    }
  }

  /** The terms in the text that the page itself wrote within `scope`.
   * @param {Element} scope @param {string} [skipped] selects more elements to leave out */
  mentions(scope, skipped) {
    /** @type {Mention[]} */
    const found = [];
    if (scope.closest(LEFT_ALONE)) return found;
    const left = skipped ? `${LEFT_ALONE}, ${skipped}` : LEFT_ALONE;
    const shown = NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT;
    const walker = document.createTreeWalker(scope, shown, (node) => {
      if (!(node instanceof Element)) return NodeFilter.FILTER_ACCEPT;
      return node.matches(left) ? NodeFilter.FILTER_REJECT : NodeFilter.FILTER_SKIP;
    });
    while (walker.nextNode()) {
      const node = /** @type {Text} */ (walker.currentNode);
      for (const { entry, start, end } of this.matches(node.data)) {
        const range = new Range();
        range.setStart(node, start);
        range.setEnd(node, end);
        found.push({ range, entry });
      }
    }
    return found;
  }

  /** @param {PointerEvent} event */
  point({ target, type, buttons, pointerType, clientX: x, clientY: y }) {
    const acts = closest(target, CONTROLS) && (type === "pointerup" || pointerType === "touch");
    if (buttons || acts || !(target instanceof Element)) return this.hide();
    if (target instanceof HTMLSelectElement) {
      return this.show(this.chosenIn(target), target.getBoundingClientRect());
    }
    // The words of a drawing let the pointer through, to whatever lies under them.
    const drawing = target.closest(".item, .plot:has(svg)");
    const near = drawing ? this.mentions(drawing) : this.mentions(target, "*");
    const under = near.find(({ range }) =>
      [...range.getClientRects()].some(
        (box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom,
      ),
    );
    if (under) this.show([under.entry], under.range.getBoundingClientRect());
    else this.hide();
  }

  /** @param {HTMLSelectElement} select */
  chosenIn(select) {
    return [...this.matches(select.selectedOptions[0]?.text ?? "")].map(({ entry }) => entry);
  }

  /** Defines the terms in the name of what has the focus. @param {Element} focused */
  describe(focused) {
    const name = focused.closest(`label, .field, .item, button, summary`);
    const entries = name ? this.mentions(name).map(({ entry }) => entry) : [];
    if (focused instanceof HTMLSelectElement) entries.push(...this.chosenIn(focused));
    this.show(entries, (name ?? focused).getBoundingClientRect(), NEXT_TERM);
  }

  /** "?" goes through all the terms on show, from the card that has the focus. So the keyboard
   * reaches those in sentences too, and none of them is a tab stop. @param {KeyboardEvent} event */
  press({ key, target }) {
    this.hide();
    if (key !== "?" || closest(target, 'textarea, select, input[type="text"]')) return;
    const all = this.mentions(this.root).filter(({ range }) =>
      range.startContainer.parentElement?.checkVisibility(),
    );
    const card = closest(target, SECTIONS);
    const start = Math.max(
      0,
      all.findIndex(({ range }) => card?.contains(range.startContainer)),
    );
    const tour = firsts([...all.slice(start), ...all.slice(0, start)]);
    const next = tour[(tour.findIndex(({ entry }) => entry === this.reached) + 1) % tour.length];
    if (!next) return;
    this.reached = next.entry;
    next.range.startContainer.parentElement?.scrollIntoView({ block: "nearest" });
    this.show([next.entry], next.range.getBoundingClientRect(), NEXT_TERM);
  }

  /** @param {Entry[]} entries @param {DOMRect} box what they are about */
  show(entries, box, hint = "") {
    if (!entries.length) return this.hide();
    const lines = [...new Set(entries)].map(({ name, means }) => `${name}: ${means}`);
    this.tip.textContent = [...lines, hint].filter(Boolean).join("\n");
    this.tip.hidden = false;
    placeTip(this.tip, this.root, this.withItsTip(box));
  }

  /** `box`, grown to hold a drawing's own tip if that stands right by it. @param {DOMRect} box */
  withItsTip(box) {
    const other = this.root.querySelector(":scope > .tip:not([hidden])")?.getBoundingClientRect();
    if (!other || other.top > box.bottom + 60 || other.bottom < box.top - 60) return box;
    const top = Math.min(box.top, other.top);
    return new DOMRect(box.x, top, box.width, Math.max(box.bottom, other.bottom) - top);
  }

  hide() {
    if (!this.tip.hidden) this.tip.hidden = true;
  }
}
