// Puts the page together, and turns clicks and keys into actions. It needs only a source of panels.

import { Actions } from "./actions.js";
import { read } from "./bindings.js";
import { markErrors } from "./code.js";
import { closest } from "./dom.js";
import { Drawings } from "./drawings.js";
import { record } from "./history.js";
import { report } from "./problems.js";
import { copy, has, set, state } from "./state.js";
import { Views } from "./views.js";

/** @type {Record<string, Action>} */
const KEYS = {
  ArrowLeft: { do: "Walk", by: -1 },
  ArrowRight: { do: "Walk", by: 1 },
  Home: { do: "Walk", by: -Infinity },
  End: { do: "Walk", by: Infinity },
  " ": { do: "Command", name: "play" },
};
const TYPING = 'textarea, input[type="text"]';

/** @param {HTMLElement} element */
function nameOf(element) {
  const parts = [...(element.closest("label") ?? element).childNodes];
  const shown = parts.filter((part) => !(part instanceof HTMLElement && part.hidden));
  const label = element.ariaLabel ?? shown.map((part) => part.textContent).join("");
  return label.trim().split("\n")[0].slice(0, 60);
}

/** Whether the second click of a double click repeats it. By then, a button that removes or
 * starts something has another in its place. @param {Action} action */
const repeats = (action) =>
  ["Walk", "Set", "Toggle", "Shuffle"].includes(action.do) ||
  (action.do === "Job" && action.name === "step") ||
  (action.do === "Command" && ["undo", "redo", "play", "theme"].includes(action.name));

export class Page {
  /** Stands for one spell of typing or dragging, which is undone as one. */
  spell = {};
  pointing = false;

  /** @param {HTMLElement} root @param {string} layout @param {Boot} boot @param {Server} server
   * @param {string} plotly its address */
  constructor(root, layout, boot, server, plotly) {
    this.root = root;
    root.innerHTML = layout; // the server has escaped every string in it
    Object.assign(state, copy(boot.work), { features: boot.features });
    /** @type {Views} */
    this.views = new Views(root, server, plotly, (actions) => this.actions.act(actions));
    /** @type {Actions} */
    this.actions = new Actions(this.views, boot.work);
    const drawings = new Drawings(root);
    this.views.onSync.push(() => drawings.subject && drawings.update());
    this.views.onSync.push(markErrors(root));
    this.views.onView.push(() => this.actions.editedLists.clear());
    this.listen();
  }

  /** Takes the actions in one of an element's data attributes.
   * @param {HTMLElement | null} element @param {string} name */
  actOn(element, name, secondClick = false) {
    if (!element?.dataset[name] || element.ariaDisabled === "true") return;
    /** @type {Action[]} */
    const actions = JSON.parse(element.dataset[name]);
    if (!secondClick || actions.every(repeats)) this.actions.act(actions, nameOf(element));
  }

  /** @param {EventTarget | null} [but] */
  closeMenus(but) {
    for (const menu of this.root.querySelectorAll(".menu[open]")) {
      if (closest(but ?? null, "summary") !== menu.firstChild) menu.removeAttribute("open");
    }
  }

  listen() {
    const { root, views } = this;
    document.addEventListener("pointerdown", () => {
      this.pointing = true;
    });
    document.addEventListener("click", ({ target, detail }) => {
      this.closeMenus(target);
      this.actOn(closest(target, "[data-action]"), "action", detail > 1);
    });
    for (const kind of ["pointerdown", "focusin"]) {
      root.addEventListener(kind, ({ target }) => {
        this.spell = {};
        if (!closest(target, "button")) this.actOn(closest(target, "[data-touch]"), "touch");
      });
    }
    root.addEventListener("input", ({ target }) => this.input(closest(target, "[data-bind]")));
    document.addEventListener("keydown", (event) => this.press(event));

    let width = root.clientWidth;
    new ResizeObserver(() => {
      if (width !== root.clientWidth) views.refresh();
      width = root.clientWidth;
    }).observe(root);
    new MutationObserver(() => views.refresh()).observe(document.body, {
      attributeFilter: ["class"],
    });
  }

  /** @param {HTMLElement | null} element */
  input(element) {
    const control = /** @type {import("./bindings.js").Control | null} */ (element);
    const path = control?.dataset.bind ?? "";
    if (!control || !has(path) || this.actions.refuses(path)) return;
    // After a pick with the mouse the arrow keys should walk the text, not the list.
    if (this.pointing && control.matches("select")) control.blur();
    let changed = false;
    record(`Change ${nameOf(control)}`, this.spell, () => {
      changed = set(path, read(control));
    });
    if (!changed) return;
    report([]);
    this.actOn(control, "then");
    if (control.dataset.as === "number") this.views.adjusted(path, control.type === "range");
    else this.views.refresh();
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { target, key, shiftKey, ctrlKey, metaKey, altKey } = event;
    this.pointing = false;
    if (key === "Escape") {
      this.closeMenus();
      Object.assign(state, { options: false, pasting: false, exporting: false });
      this.views.sync();
    }
    const entered = key === "Enter" && !shiftKey && !event.isComposing;
    const taken =
      key === " " ? "input, textarea, select, button, summary" : "input, textarea, select";
    if (entered && closest(target, "[data-enter]")) {
      this.actOn(closest(target, "[data-enter]"), "enter");
    } else if ((ctrlKey || metaKey) && key.toLowerCase() === "z" && !closest(target, TYPING)) {
      this.actions.act([{ do: "Command", name: shiftKey ? "redo" : "undo" }]);
    } else if (
      KEYS[key] &&
      !(altKey || ctrlKey || metaKey || shiftKey) &&
      !closest(target, taken)
    ) {
      this.actions.act([KEYS[key]]);
    } else {
      return;
    }
    event.preventDefault();
  }
}
