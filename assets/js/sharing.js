// Links, downloads and opened files. The server makes and reads every format.

import { snapshot, state } from "./state.js";

const OFFLINE = [["", "The server cannot be reached. What you typed is still here; try again."]];
const COPIED_MS = 2000;

function download(name, text) {
  // With the mark, a spreadsheet reads a CSV file as UTF-8.
  const href = URL.createObjectURL(new Blob([name.endsWith(".csv") ? "\ufeff" : "", text]));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The address must not go on naming a run that is no longer on show. */
export function forgetLink() {
  if (location.hash) history.replaceState(null, "", location.pathname + location.search);
}

export class Sharing {
  constructor(root, server, views, jobs, act) {
    Object.assign(this, { server, views, jobs, act, picker: root.querySelector('input[type="file"]') });
    this.picker.addEventListener("change", () => this.open(this.picker.files[0]));
    window.addEventListener("hashchange", () => this.follow());
  }

  /** Returns whether the address holds a link. */
  follow() {
    const text = new URLSearchParams(location.hash.slice(1)).get("link");
    if (text !== null) this.jobs.start({ name: "link", text });
    return text !== null;
  }

  async ask(call) {
    const reply = await call.catch(() => null);
    this.views.problems.job = reply ? (reply.problems ?? []) : OFFLINE;
    this.views.sync();
    return reply ?? {};
  }

  async export(kind) {
    const { name, text, link } = await this.ask(this.server.export({ ...snapshot(), kind }));
    if (name) download(name, text);
    if (!link) return;
    history.replaceState(null, "", `#link=${link}`);
    try {
      await navigator.clipboard.writeText(location.href);
    } catch {
      return prompt("Copy this link:", location.href); // a frame, or plain HTTP, has no clipboard
    }
    const show = (copied) => Object.assign(state, { copied }) && this.views.sync();
    show(true);
    setTimeout(() => show(false), COPIED_MS);
  }

  async open(file) {
    if (!file) return;
    // One byte past the limit is enough for the server to refuse it by name.
    const part = file.slice(0, Number(this.picker.dataset.limit) + 1);
    const address = await new Promise((done) => {
      const reader = Object.assign(new FileReader(), { onloadend: () => done(reader.result ?? "") });
      reader.readAsDataURL(part);
    });
    this.picker.value = "";
    const { action } = await this.ask(this.server.open_file(address.split(",").pop()));
    if (!action) return;
    forgetLink();
    this.act(action);
  }
}
