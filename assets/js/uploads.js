// A file that a tab asks for. The server reads it, and what it finds becomes part of the work.

import { OFFLINE, report } from "./problems.js";
import { state } from "./state.js";

/** @param {Blob} blob @returns {Promise<string>} */
function base64(blob) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split("base64,")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

export class Uploads {
  /** Held here, or the browser may discard it while its dialog is open.
   * @type {HTMLInputElement | undefined} */
  picker;

  /** @param {import("./server.js").Routes} server @param {import("./views.js").Views} views
   * @param {(actions: Action[], label: string) => void} act */
  constructor(server, views, act) {
    this.server = server;
    this.views = views;
    this.act = act;
  }

  /** @param {Extract<Action, {do: "Upload"}>} action */
  choose({ name, accept, limit }) {
    const tab = state.tab;
    const picker = Object.assign(document.createElement("input"), { type: "file", accept });
    picker.addEventListener("change", async () => {
      const file = picker.files?.[0];
      if (!file) return;
      const reply = await this.views.during(this.send(tab, name, file, limit));
      if (picker === this.picker) this.take(reply, name, `Upload ${file.name}`);
      this.views.sync();
    });
    this.picker = picker;
    picker.click();
  }

  /** @param {string} tab @param {string} name @param {File} file @param {number} limit
   * @returns {Promise<Shared>} */
  async send(tab, name, file, limit) {
    // One byte past the limit is enough for the server to refuse it by name.
    const data = await base64(file.slice(0, limit + 1)).catch(() => null);
    if (data === null) return { problems: [["", `The browser could not read ${file.name}.`]] };
    const request = { tab, name, file: file.name.toWellFormed(), data };
    return (await this.server.call("upload", request)) ?? { problems: [OFFLINE] };
  }

  /** @param {Shared} reply @param {string} name @param {string} label */
  take({ problems, actions, kept }, name, label) {
    report(problems ?? [], name);
    Object.assign(state.kept, kept);
    if (actions) this.act(actions, label);
  }
}
