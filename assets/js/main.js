// Starts the page on its server: with jobs, links, files, and the work that the browser has kept.

import { Glossary } from "./glossary.js";
import { Jobs } from "./jobs.js";
import { Page } from "./page.js";
import { problems } from "./problems.js";
import { Routes } from "./server.js";
import { addressOf, fragment, Sharing } from "./sharing.js";
import { copy, state } from "./state.js";
import { presentationMode, recall, remember } from "./storage.js";
import { Uploads } from "./uploads.js";

const SAVE_MS = 250;
/** @type {Problem} */
const UNSAVED = [
  "",
  "This browser has no room for your work, or does not allow keeping it, so a reload or " +
    "closing this window may lose your changes. Copy a link or save the trace.",
];

/** @param {import("./views.js").Views} views */
function keepTheWork(views) {
  let timer = 0;
  const save = () => {
    timer = 0;
    const [failedBefore, failed] = [problems.storage.length > 0, !remember()];
    problems.storage = failed ? [UNSAVED] : [];
    if (failed !== failedBefore) views.sync();
  };
  views.onSync.push(() => {
    if (!timer) timer = setTimeout(save, SAVE_MS);
  });
  window.addEventListener("pagehide", save);
  document.addEventListener("visibilitychange", save);
}

/** @param {import("./views.js").Views} views */
function keepThePresentationMode(views) {
  let kept = presentationMode.get() === "true";
  state.presenting = kept;
  views.onSync.push(() => {
    if (kept !== state.presenting) presentationMode.set(String(state.presenting));
    kept = state.presenting;
  });
}

/** Back and Forward move between tabs. @param {import("./actions.js").Actions} actions */
function keepTheTabs(actions) {
  if (history.state?.tab in state.tabs) state.tab = history.state.tab;
  history.replaceState({ tab: state.tab }, "");
  actions.onTab = () => {
    if (history.state?.tab !== state.tab && !fragment().has("link")) {
      history.pushState({ tab: state.tab }, "");
    }
  };
  window.addEventListener("popstate", (event) => {
    if (event.state?.tab in state.tabs)
      actions.act([{ do: "Set", values: { tab: event.state.tab } }]);
  });
}

/** A Space's frame grows with its content, so nothing in it would scroll, and nothing could stick.
 * With this attribute Gradio sizes the frame to the window, and base.css makes the page scroll. */
function fitTheFrame() {
  const fit = () =>
    document.documentElement.toggleAttribute("data-gradio-cover", "parentIFrame" in window);
  fit();
  window.addEventListener("gradio:iframe-resizer-ready", fit);
}

/** @param {{element: HTMLElement, watch: (name: string, changed: () => void) => void,
 *   props: {boot: Boot, api: string, plotly: string, value: JobReport | null},
 *   submit: (request: object) => void}} component Gradio's */
export async function start({ element, props, watch, submit }) {
  const root = /** @type {HTMLElement} */ (element.querySelector(".playground"));
  const [boot, server] = [copy(props.boot), new Routes(props.api)];
  const embedded = fragment().has("embed");
  const layout = (embedded && boot.embedded) || boot.layout;
  const { views, actions } = new Page(root, layout, boot, server, props.plotly);
  const jobs = new Jobs(server, submit, views);
  const sharing = new Sharing(server, views, (given, label) => actions.act(given, label));
  const uploads = new Uploads(server, views, (given, label) => actions.act(given, label));
  Object.assign(actions, { jobs, sharing, uploads });
  watch("value", () => jobs.receive(props.value));
  views.onView.push((view) => jobs.mend(view));
  window.addEventListener("hashchange", () => {
    if (embedded || fragment().has("embed")) location.reload();
    else sharing.follow(false);
  });
  if (embedded) {
    // It neither reads nor writes the visitor's own work.
    root.classList.add("embedded");
    root.querySelector(".whole")?.setAttribute("href", addressOf(fragment().get("link") ?? ""));
  } else {
    const glossary = new Glossary(root);
    views.onSync.push(() => glossary.schedule());
    fitTheFrame();
    recall();
    keepThePresentationMode(views);
    keepTheWork(views);
    keepTheTabs(actions);
  }
  views.sync();
  await sharing.follow(true);
  // The picture is drawn first: loading a model keeps the server busy for a while.
  await views.refresh();
  if (!embedded) jobs.start({ name: "load" });
}
