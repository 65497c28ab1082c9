// Finding the parts of the page that are on show, and patching them.

import { state } from "./state.js";
import morphdom from "./vendor/morphdom.js";
import { render } from "./vendor/preact.js";

/** The slots that `draw` has filled. */
const drawnHere = new WeakSet();

/** The matches in the header and in the tab on show.
 * @param {HTMLElement} root @param {string} selector @returns {HTMLElement[]} */
export function findAll(root, selector) {
  const parts = /** @type {HTMLElement[]} */ ([...root.children]);
  return parts
    .filter((part) => (part.dataset.tab ?? state.tab) === state.tab)
    .flatMap((part) => [
      ...(part.matches(selector) ? [part] : []),
      .../** @type {NodeListOf<HTMLElement>} */ (part.querySelectorAll(selector)),
    ]);
}

/** @param {EventTarget | null} target @param {string} selector @returns {HTMLElement | null} */
export const closest = (target, selector) =>
  target instanceof Element ? target.closest(selector) : null;

/** A control's value is the browser's to fill in, so it is not part of the comparison.
 * @param {HTMLElement} old @param {HTMLElement} fresh */
function isSameControl(old, fresh) {
  const names = fresh.getAttributeNames();
  const alike = names.every((name) => old.getAttribute(name) === fresh.getAttribute(name));
  return "bind" in fresh.dataset && alike && old.innerHTML === fresh.innerHTML;
}

/** An element that is moved loses the focus. @param {HTMLElement} slot @param {() => void} change */
function keepingFocus(slot, change) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  change();
  if (focused !== document.activeElement && slot.contains(focused)) {
    focused.focus({ preventScroll: true });
  }
}

/** Makes `slot` hold the server's `html`, in which every string has been escaped. Elements that stay
 * keep their focus and their scroll, and glide. @param {HTMLElement} slot @param {string} html */
export function patch(slot, html) {
  if (drawnHere.delete(slot)) render(null, slot);
  const fresh = document.createElement("div");
  fresh.innerHTML = html;
  keepingFocus(slot, () =>
    morphdom(slot, fresh, {
      childrenOnly: true,
      getNodeKey: (node) => (node instanceof Element && node.getAttribute("data-key")) || undefined,
      onBeforeElUpdated(old, next) {
        if (old instanceof HTMLDetailsElement) next.toggleAttribute("open", old.open);
        return !isSameControl(old, next) && !old.isEqualNode(next);
      },
    }),
  );
}

/** As `patch`, for what the browser draws itself. Parsing HTML would take half of a frame.
 * @param {HTMLElement} slot @param {import("./vendor/preact.js").ComponentChildren} content */
export function draw(slot, content) {
  if (!drawnHere.has(slot)) slot.replaceChildren();
  drawnHere.add(slot);
  keepingFocus(slot, () => render(content, slot));
}

/** The width that a figure may take. @param {HTMLElement} slot */
export function roomFor(slot) {
  // A card that is hidden while it is empty has the room of what surrounds it.
  const card = /** @type {HTMLElement} */ (slot.closest(".card"));
  const outer = card.clientWidth || closest(card, ".tab")?.lastElementChild?.clientWidth || 0;
  return Math.max(0, Math.floor(outer - 2 * Number.parseFloat(getComputedStyle(card).paddingLeft)));
}

/** @param {string} name @param {Blob} content */
export function download(name, content) {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
