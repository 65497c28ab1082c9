// Links, downloads and opened files. The server makes and reads every format.

import { download } from "./dom.js";
import { fields } from "./history.js";
import { OFFLINE, problems, report } from "./problems.js";
import { snapshot, state } from "./state.js";
import { openedLink } from "./storage.js";

const COPIED_MS = 2000;

/** The parameters after the address's "#". */
export const fragment = () => new URLSearchParams(location.hash.slice(1));

/** It never has the address's query string, which on a private Space holds a credential.
 * @param {string} link */
export const addressOf = (link) => `${location.origin}${location.pathname}#link=${link}`;

/** @param {string} name @param {string} text */
export function downloadText(name, text) {
  // With the mark, a spreadsheet reads a CSV file as UTF-8.
  download(name, new Blob([name.endsWith(".csv") ? "\ufeff" : "", text]));
}

export class Sharing {
  /** @param {import("./server.js").Routes} server @param {import("./views.js").Views} views
   * @param {(actions: Action[], label: string) => void} act */
  constructor(server, views, act) {
    this.server = server;
    this.views = views;
    this.act = act;
    this.picker = /** @type {HTMLInputElement | null} */ (
      views.root.querySelector('[type="file"]')
    );
    this.picker?.addEventListener("change", () => this.openFile());
  }

  /** @param {string} name @param {unknown} request @returns {Promise<Shared>} */
  async ask(name, request) {
    const reply = await this.views.during(this.server.call(name, request));
    report(reply ? (reply.problems ?? []) : [OFFLINE]);
    this.views.sync();
    return reply ?? {};
  }

  /** @param {string} kind */
  async export(kind) {
    const { name, text, link } = await this.ask("export", { ...snapshot(), kind });
    if (name) downloadText(name, text ?? "");
    if (link) await this.copy(addressOf(link) + (kind === "embed" ? "&embed=1" : ""), "Export");
  }

  /** @param {string} text @param {Action["do"]} by the action whose button says "Copied" */
  async copy(text, by) {
    try {
      await navigator.clipboard.writeText(text);
    } catch {
      return void prompt("Copy this:", text); // a frame, or plain HTTP, has no clipboard
    }
    for (const copied of [by, ""]) {
      state.copied = copied;
      this.views.sync();
      await new Promise((done) => setTimeout(done, COPIED_MS));
    }
  }

  /** Opens the link in the address, if there is one. @param {boolean} atStart */
  async follow(atStart) {
    const link = fragment().get("link");
    if (link === null) return;
    const embedded = fragment().has("embed");
    // The Hub gives a Space's frame its link again at every reload.
    const again = !embedded && openedLink.get() === link && atStart && window.top !== window;
    if (!again) await this.take("link", link, "Open the link");
    if (embedded || problems.job.includes(OFFLINE)) return; // a reload tries again
    // The link is part of the work now, and a reload must not open it over later changes.
    openedLink.set(link);
    history.replaceState({ tab: state.tab }, "", location.pathname + location.search);
  }

  async openFile() {
    const picker = /** @type {HTMLInputElement} */ (this.picker);
    const [file, limit] = [picker.files?.[0], Number(picker.dataset.limit)];
    if (!file) return;
    // One byte past the limit is enough for the server to refuse it by name.
    const stream = file.slice(0, limit + 1).stream();
    const packed = /\.gz$/i.test(file.name)
      ? stream
      : stream.pipeThrough(new CompressionStream("gzip"));
    const body = await this.views.during(new Response(packed).blob());
    picker.value = "";
    await this.take("file", body, `Open ${file.name}`);
  }

  /** Shows what comes back, but for the fields that the visitor has typed in meanwhile.
   * @param {string} name @param {unknown} request @param {string} label */
  async take(name, request, label) {
    const before = fields();
    const { actions, kept } = await this.ask(name, request);
    if (!actions) return;
    Object.assign(state.kept, kept);
    const typed = [...fields()].filter(
      ([at, text]) => at.startsWith("recipe.") && before.get(at) !== text,
    );
    const values = Object.fromEntries(typed.map(([path, text]) => [path, JSON.parse(text)]));
    this.act([...actions, { do: "Set", values }], label);
  }
}
