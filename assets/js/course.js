// Starts the exported course, which was drawn beforehand (playground/sharing/course_site.py).

import { Glossary } from "./glossary.js";
import { unpack } from "./offline.js";
import { Page } from "./page.js";
import { state } from "./state.js";

/** The digest of what each panel shows. @typedef {Record<string, string>} Digests */
/** @typedef {{fixed: Digests, steps: {panels: Digests, facts: Facts}[]}} Pictures */
/** @typedef {{enter: Action, guesses: Record<string, Digests>, cases: Pictures[][]}} Lesson */
/** @typedef {{lesson: string, case: number, cursor: number, guess: number | null}} Place */

/** @param {string} packed */
export async function start(packed) {
  /** @type {{boot: Boot, contents: Drawn["panels"], lessons: Record<string, Lesson>}} */
  const { boot, contents, lessons } = await unpack(packed);
  /** @type {Server} */
  const recorded = {
    async view(request) {
      const { ui } = /** @type {{ui: Place}} */ (request);
      const { guesses, cases } = lessons[ui.lesson];
      const { fixed, steps } = cases[ui.case][Number(document.body.classList.contains("dark"))];
      const step = steps[Math.min(ui.cursor, steps.length - 1)];
      const shown = Object.entries({ ...fixed, ...step.panels, ...guesses[String(ui.guess)] });
      const panels = Object.fromEntries(shown.map(([name, digest]) => [name, contents[digest]]));
      return { panels, facts: step.facts, problems: [] };
    },
    steps: async () => null,
    basis: async () => null,
  };
  document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
  const root = /** @type {HTMLElement} */ (document.querySelector(".playground"));
  root.classList.replace("saved", "course");
  const { views, actions } = new Page(root, boot.layout, boot, recorded, "plotly.min.js");
  const glossary = new Glossary(root);

  // The address names the lesson, so that it can be linked to and survives a reload.
  const follow = () => {
    const id = location.hash.slice(1);
    if (Object.hasOwn(lessons, id)) actions.act([lessons[id].enter]);
  };
  follow();
  window.addEventListener("hashchange", follow);
  views.onSync.push(() => {
    glossary.schedule();
    const address = `#${/** @type {Place} */ (/** @type {unknown} */ (state.tabs.learn)).lesson}`;
    if (location.hash !== address) history.replaceState(null, "", address);
  });
  await views.refresh();
}
