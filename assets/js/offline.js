// Starts a saved page, whose every step was drawn beforehand (playground/sharing/standalone.py).

import { Page } from "./page.js";

/** @param {string} packed JSON, compressed with gzip, in base64 */
export function unpack(packed) {
  const bytes = new Blob([Uint8Array.from(atob(packed), (char) => char.charCodeAt(0))]);
  return new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** @param {string} packed */
export async function start(packed) {
  /** @type {{boot: Boot, panels: Drawn["panels"], steps: Drawn[]}} */
  const { boot, panels, steps } = await unpack(packed);
  /** @type {Server} */
  const recorded = {
    async view(request) {
      const { cursor } = /** @type {{ui: {cursor: number}}} */ (request).ui;
      const step = steps[Math.min(cursor, steps.length - 1)];
      return { panels: { ...panels, ...step.panels }, facts: step.facts, problems: [] };
    },
    steps: async () => null,
    basis: async () => null,
  };
  document.body.classList.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
  const root = /** @type {HTMLElement} */ (document.querySelector(".playground"));
  await new Page(root, boot.layout, boot, recorded, "").views.refresh();
  // In a notebook it stands in a frame, which is made as tall as it needs.
  const frame = /** @type {HTMLElement | null} */ (window.frameElement);
  if (frame) {
    new ResizeObserver(() => {
      frame.style.height = `${Math.max(frame.offsetHeight, root.offsetHeight)}px`;
    }).observe(root);
  }
}
