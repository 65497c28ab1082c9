// The keyboard's focus outlives the element that had it: it passes to one with the same key, or
// else to the nearest control that is left.

import { findAll } from "./dom.js";

// Not the buttons with which a second press of Enter would lead somewhere else.
const CONTROLS = 'button:not([aria-selected="false"], .steps > *), summary, [tabindex="0"]';

export class Focus {
  /** The key of an element that is to get the focus once it is drawn. */
  wanted = "";
  /** The element that has it, then its ancestors. @type {HTMLElement[]} */
  trail = [];
  key = "";

  /** @param {HTMLElement} root */
  constructor(root) {
    this.root = root;
    root.addEventListener("focusin", (event) => {
      this.trail = /** @type {HTMLElement[]} */ (event.composedPath());
      this.key = this.trail[0].dataset.key ?? "";
    });
    // A click on nothing gives the focus up on purpose.
    document.addEventListener("pointerdown", ({ target }) => {
      if (!(target instanceof Node && this.trail[0]?.contains(target))) this.trail = [];
    });
  }

  /** @param {string} key */
  withKey(key) {
    const found = key ? findAll(this.root, `[data-key="${CSS.escape(key)}"]`) : [];
    return found.find((element) => element.checkVisibility());
  }

  /** Call it when the panels are those of the newest state. */
  grant() {
    this.withKey(this.wanted)?.focus();
    this.wanted = "";
  }

  keep() {
    const [had, ...ancestors] = this.trail;
    const elsewhere = ![had, document.body].includes(
      /** @type {HTMLElement} */ (document.activeElement),
    );
    if (!had || elsewhere || had.checkVisibility()) return;
    (this.withKey(this.key) ?? this.nearest(ancestors))?.focus({ preventScroll: true });
  }

  /** @param {HTMLElement[]} ancestors */
  nearest(ancestors) {
    for (const ancestor of ancestors.slice(0, ancestors.indexOf(this.root))) {
      const inside = /** @type {NodeListOf<HTMLElement>} */ (ancestor.querySelectorAll(CONTROLS));
      const all = [...(ancestor.matches(CONTROLS) ? [ancestor] : []), ...inside];
      const found = all.find((element) => element.checkVisibility());
      if (found) return found;
    }
    return findAll(this.root, '[role="tab"][aria-selected="true"]')[0];
  }
}
