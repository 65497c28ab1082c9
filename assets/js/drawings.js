// Pointing at the items of a drawing, and moving among them with the arrow keys.

import { closest, findAll } from "./dom.js";

export class Drawings {
  /** The element that the tip is about. @type {Element | null} */
  subject = null;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.root = root;
    this.tip = Object.assign(document.createElement("div"), { className: "tip", hidden: true });
    this.tip.ariaHidden = "true"; // an item's label says the same
    root.append(this.tip);
    root.addEventListener("pointerover", ({ target }) =>
      this.point(closest(target, "[data-tip], .item")),
    );
    root.addEventListener("pointerleave", () => this.point(null));
    root.addEventListener("focusin", ({ target }) => {
      const item = closest(target, ".item");
      if (!item?.contains(this.subject)) this.point(item);
    });
    root.addEventListener("keydown", (event) => this.press(event));
  }

  /** Up and down move among a drawing's items, and Enter or Space takes one's action.
   * @param {KeyboardEvent} event */
  press(event) {
    const [frame, item] = [closest(event.target, ".chart"), closest(event.target, ".item")];
    const items = /** @type {HTMLElement[]} */ ([...(frame?.querySelectorAll(".item") ?? [])]);
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by && items.length) {
      const from = item ? items.indexOf(item) : Math.min(0, -by);
      items.at((from + by) % items.length)?.focus();
    } else if (item && ["Enter", " "].includes(event.key)) {
      item.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    } else if (item && event.key === "Escape") {
      frame?.focus();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  /** @param {Element | null} subject */
  point(subject) {
    if (subject || this.subject) {
      this.subject = subject;
      this.update();
    }
  }

  /** Shows the tip, and lights the item's ancestors and its twins in the other drawings. */
  update() {
    const subject = this.subject?.checkVisibility() ? this.subject : null;
    for (const lit of this.root.querySelectorAll(".item.lit")) lit.classList.remove("lit");
    this.tip.hidden = !subject;
    if (!subject) return;
    const items = findAll(this.root, ".item");
    const key = closest(subject, ".item")?.dataset.key;
    for (const twin of items.filter((item) => item.dataset.key === key)) {
      const siblings = items.filter((item) => item.parentNode === twin.parentNode);
      /** @type {HTMLElement | undefined} */
      let item = twin;
      while (item) {
        item.classList.add("lit");
        /** @type {string | undefined} */
        const parent = item.dataset.parent;
        item = siblings.find((other) => other.dataset.key === parent);
      }
    }
    this.tip.textContent = subject.getAttribute("data-tip") ?? subject.ariaLabel;
    placeTip(this.tip, this.root, subject.getBoundingClientRect());
  }
}

/** Puts `tip` under `box`, or over it where the window has no room.
 * @param {HTMLElement} tip @param {HTMLElement} root @param {DOMRect} box */
export function placeTip(tip, root, box) {
  const [page, { width, height }] = [root.getBoundingClientRect(), tip.getBoundingClientRect()];
  const fitsBelow = box.bottom + height + 8 < window.innerHeight;
  const left = Math.min(box.left + 12, page.right - width - 8) - page.left;
  const top = (fitsBelow ? box.bottom + 4 : box.top - height - 4) - page.top;
  const zoom = root.currentCSSZoom ?? 1; // presentation mode enlarges the page
  tip.style.translate = `${Math.max(4, left) / zoom}px ${top / zoom}px`;
}
