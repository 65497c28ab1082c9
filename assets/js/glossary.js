// Underlines the glossary's terms, and shows a definition on hover, on focus or on a tap.
// The underlines are CSS highlights, so the page's elements stay as the server drew them.

import { closest, findAll } from "./dom.js";
import { placeTip } from "./drawings.js";

const REST_MS = 200;
/** Users' and models' own text, drawings, and things that a tap already acts on. */
const LEFT_ALONE =
  "bdi, [dir], pre, textarea, svg, button, select, summary, h1, cite, .formula, .problem, .glossary, .tip";
/** A term is underlined once in each of these. */
const SECTIONS = ".card, .stage, .bar, header, .tab";

/** @typedef {{name: string, means: string}} Entry */
/** @typedef {{range: Range, entry: Entry}} Mention */

export class Glossary {
  /** By each form in lower case. @type {Map<string, Entry>} */
  entries = new Map();
  /** @type {Mention[]} */
  mentions = [];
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
      .map((form) => form.replace(/[^\p{L}\d -]/gu, "\\$&"));
    this.pattern = new RegExp(`(?<![\\p{L}\\d-])(?:${forms.join("|")})(?![\\p{L}\\d-])`, "giu");
    this.tip = Object.assign(document.createElement("div"), { className: "definition" });
    Object.assign(this.tip, { hidden: true, role: "tooltip" });
    root.append(this.tip);
    for (const kind of /** @type {const} */ (["pointermove", "pointerup"])) {
      root.addEventListener(kind, (event) => this.show(event.buttons ? [] : this.under(event)));
    }
    root.addEventListener("keydown", () => this.show([]));
    root.addEventListener("keyup", ({ key, target }) => {
      if (key === "Tab") this.show(this.labelling(target));
    });
  }

  /** Looks for the terms again, once the page has stopped changing. */
  schedule() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.mark(), REST_MS);
  }

  mark() {
    /** @type {Map<Element | null, Set<Entry>>} */
    const seen = new Map();
    this.mentions = [];
    for (const node of this.texts()) {
      const section = closest(node.parentElement, SECTIONS);
      const known = seen.get(section) ?? new Set();
      seen.set(section, known);
      for (const { 0: form, index } of node.data.matchAll(this.pattern)) {
        const entry = this.entries.get(form.toLowerCase());
        // "DRY" is a term, and "dry" is not.
        const isAnotherWord = /^[A-Z]+$/.test(entry?.name ?? "") && /^[a-z]+$/.test(form);
        if (!entry || known.has(entry) || isAnotherWord) continue;
        known.add(entry);
        const range = new Range();
        range.setStart(node, index);
        range.setEnd(node, index + form.length);
        this.mentions.push({ range, entry });
      }
    }
    // A browser with no highlights shows no underline, and the definitions still appear.
    CSS.highlights?.set("term", new Highlight(...this.mentions.map(({ range }) => range)));
  }

  /** The text on show that the page itself wrote. @returns {Generator<Text>} */
  *texts() {
    const walker = document.createTreeWalker(
      this.root,
      NodeFilter.SHOW_ELEMENT | NodeFilter.SHOW_TEXT,
      (node) => {
        if (!(node instanceof Element)) return NodeFilter.FILTER_ACCEPT;
        const isLeft = node === this.tip || node.matches(`${LEFT_ALONE}, [hidden], [inert]`);
        return isLeft ? NodeFilter.FILTER_REJECT : NodeFilter.FILTER_SKIP;
      },
    );
    while (walker.nextNode()) yield/** @type {Text} */ (walker.currentNode);
  }

  /** @param {PointerEvent} event */
  under({ target, clientX: x, clientY: y }) {
    return this.mentions.filter(
      ({ range }) =>
        range.startContainer.parentElement === target &&
        [...range.getClientRects()].some(
          (box) => box.left <= x && x <= box.right && box.top <= y && y <= box.bottom,
        ),
    );
  }

  /** The terms in the label of a control. @param {EventTarget | null} control */
  labelling(control) {
    const label = closest(control, "label, .field");
    return this.mentions.filter(({ range }) => label?.contains(range.startContainer));
  }

  /** @param {Mention[]} mentions */
  show(mentions) {
    if (!mentions.length && this.tip.hidden) return;
    this.tip.hidden = !mentions.length;
    this.tip.textContent = mentions.map(({ entry }) => `${entry.name}: ${entry.means}`).join("\n");
    if (mentions.length) placeTip(this.tip, this.root, mentions[0].range.getBoundingClientRect());
  }
}
