// Puts each message beside the field that it names, and a job's beside what started it.

import { say } from "./bindings.js";
import { closest, findAll } from "./dom.js";
import { set } from "./state.js";

/** @type {Problem} */
export const OFFLINE = [
  "",
  "The connection to the server was lost. Your work is still here; try again.",
];

/** By their source. `failedJob` is the name of the job whose problems `job` holds. */
export const problems = {
  /** @type {Problem[]} */ view: [],
  /** @type {Problem[]} */ rest: [],
  /** @type {Problem[]} */ job: [],
  /** @type {Problem[]} */ storage: [],
  failedJob: "",
};

/** @param {Problem[]} found @param {string} [job] */
export function report(found, job = "") {
  [problems.job, problems.failedJob] = [found, job];
}

/** The length of the longest name at `place` that covers `field`; -1 if none does.
 * @param {HTMLElement} place @param {string} field */
function closeness(place, field) {
  /** @type {string[]} */
  const names = JSON.parse(place.dataset.problem ?? "[]");
  const covering = names.filter((name) => !name || `${field}.`.startsWith(`${name}.`));
  return Math.max(-1, ...covering.map((name) => name.length));
}

/** @param {HTMLElement} root */
export function showProblems(root) {
  const places = findAll(root, "[data-problem]");
  if (!places.length) return;
  const said = new Map(places.map((place) => [place, new Set()]));
  const besideTheJob = places.find((place) => {
    const ownsIt = JSON.parse(place.dataset.jobs ?? "[]").includes(problems.failedJob);
    return ownsIt && !place.closest("[hidden]");
  });
  for (const problem of [
    ...problems.job,
    ...problems.view,
    ...problems.rest,
    ...problems.storage,
  ]) {
    const [field, message] = problem;
    const place = places.reduce((a, b) => (closeness(b, field) > closeness(a, field) ? b : a));
    const general = closeness(place, field) <= 0;
    const words = field && (general || field === "seed") ? `${field}: ${message}` : message;
    const jobs = problems.job.includes(problem) && besideTheJob;
    if (jobs) said.get(jobs)?.add(message);
    if (!(jobs && general)) said.get(place)?.add(words);
  }
  for (const [place, messages] of said) {
    const all = [...messages]; // one message may be another with its line and column added
    const text = all.filter((each) => !all.some((other) => other.startsWith(`${each} `))).join(" ");
    const fold = closest(place, "[data-reveal]")?.dataset.reveal;
    if (text && text !== place.textContent && fold) set(fold, true);
    say(place, text);
  }
}
