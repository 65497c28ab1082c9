// Work on the model goes through Gradio's queue, one job at a time. A new job stops the one before.

import { forgetLink } from "./sharing.js";
import { snapshot, state } from "./state.js";

const BACKGROUND = ["load", "rebuild"];
const LOST = ["", "The connection to the server was lost. What you typed is still here; try again."];

export class Jobs {
  current = null;
  waiting = [];

  constructor(server, submit, views) {
    Object.assign(this, { server, submit, views });
    window.addEventListener("playground-failed", () => {
      if (this.current) this.receive({ id: this.current.id, done: true, changes: {}, problems: [LOST] });
    });
  }

  start(job) {
    if (this.current) {
      // Each press of Step counts, and a run goes on while another model is picked.
      const follows = job.name === "load" || (job.name === "step" && this.current.name === "step");
      if (!follows) this.stop();
      this.waiting.push(job);
      return;
    }
    const id = Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("");
    this.current = { ...job, id, tab: state.tab, applied: new Set() };
    if (job.name !== "rebuild") this.views.problems.job = [];
    if (![...BACKGROUND, "link"].includes(job.name)) forgetLink();
    state.job = { stoppable: !BACKGROUND.includes(job.name), share: null };
    this.views.sync();
    this.submit({ ...snapshot(), ...job, id });
  }

  stop() {
    this.waiting = [];
    if (!this.current) return;
    this.current.stopping = true;
    this.server.stop(this.current.id);
  }

  /** Once for each step on show, so that logits that cannot be kept are not fetched for ever. */
  rebuild() {
    const { run, cursor } = state.tabs[state.tab];
    if (this.current || this.rebuilt === `${run} ${cursor}`) return;
    this.rebuilt = `${run} ${cursor}`;
    this.start({ name: "rebuild" });
  }

  receive(report) {
    const job = this.current;
    if (!job || report?.id !== job.id) return;
    if (job.stopping && !report.done) this.server.stop(job.id); // it was still in the queue
    // Each change is made once, so that the visitor can move on while the job runs.
    const fresh = Object.entries(report.changes).filter(([key]) => !job.applied.has(key));
    for (const [key, value] of fresh) {
      job.applied.add(key);
      state.tabs[job.tab][key] = JSON.parse(JSON.stringify(value));
    }
    const arrived = fresh.length > 0;
    Object.assign(state.job, { message: report.message, share: report.share });
    const grew = report.tokens !== job.tokens;
    job.tokens = report.tokens;
    if (report.done) {
      [this.current, state.job] = [null, {}];
      if (report.problems.length) this.views.problems.job = JSON.parse(JSON.stringify(report.problems));
      else if (job.name !== "rebuild") this.rebuilt = null;
      if (this.waiting.length) this.start(this.waiting.shift());
    }
    if (report.done && report.action) this.views.act(JSON.parse(JSON.stringify(report.action)));
    else if (report.done || arrived || grew) this.views.refresh();
    else this.views.sync();
  }
}
