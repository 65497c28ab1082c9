// Marks a syntax error in the code box that holds it. A box names its field, and a problem with
// that field gives the place as "line 3, column 7", counted in characters from 1.

import { say } from "./bindings.js";
import { closest, findAll } from "./dom.js";
import { problems } from "./problems.js";

const PLACE = /\bline (\d[\d,]*), column (\d+(?:,\d{3})*)/i;

/** The text that each problem is about, since a problem outlasts a keystroke.
 * @type {WeakMap<Problem, string>} */
const about = new WeakMap();

/** The markup of playground/ui/controls.py's `code`. @param {HTMLElement} box */
function partsOf(box) {
  const [underlay, area, jump] = /** @type {[HTMLElement, HTMLTextAreaElement, HTMLElement]} */ (
    /** @type {unknown} */ ([...box.children])
  );
  return { underlay, area, jump };
}

/** The line and column of the box's error, and its text in four pieces: the earlier lines, and that
 * line before, at and after the place. @param {HTMLElement} box */
function errorIn(box) {
  const text = partsOf(box).area.value;
  const own = [...problems.rest, ...problems.view, ...problems.job].filter(
    ([field, message]) => field === box.dataset.code && PLACE.test(message),
  );
  for (const problem of own) if (!about.has(problem)) about.set(problem, text);
  const place = own.find((problem) => about.get(problem) === text)?.[1].match(PLACE);
  if (!place) return null;
  const [line, column] = place.slice(1).map((digits) => Number(digits.replaceAll(",", "")));
  const lines = text.split("\n");
  const [row, at] = [Math.max(0, Math.min(line, lines.length) - 1), Math.max(0, column - 1)];
  const chars = [...lines[row]];
  const earlier = lines.slice(0, row).map((each) => `${each}\n`);
  const pieces = [earlier, chars.slice(0, at), chars.slice(at, at + 1), chars.slice(at + 1)];
  return { line, column, pieces: pieces.map((piece) => piece.join("")) };
}

/** Lays the underlay where the text is, so that both wrap and scroll alike. @param {HTMLElement} box */
function align(box) {
  const { underlay, area } = partsOf(box);
  if (underlay.hidden) return;
  underlay.style.width = `${area.getBoundingClientRect().width - area.offsetWidth + area.clientWidth}px`;
  underlay.style.height = `${area.clientHeight}px`;
  underlay.style.setProperty("--scrolled", `${-area.scrollTop}px`);
}

/** @param {HTMLElement} box */
function mark(box) {
  const [{ underlay, area, jump }, error] = [partsOf(box), errorIn(box)];
  if (!error && underlay.hidden) return;
  [underlay.hidden, jump.hidden, area.ariaInvalid] = [!error, !error, error ? "true" : null];
  for (const [index, span] of underlay.querySelectorAll("span").entries()) {
    say(span, error?.pieces[index] ?? "");
  }
  if (error) say(jump, `Go to line ${error.line}, column ${error.column}`);
  align(box);
}

/** @param {HTMLElement} box */
function goToError(box) {
  const [{ underlay, area }, error] = [partsOf(box), errorIn(box)];
  if (!error) return;
  const at = error.pieces[0].length + error.pieces[1].length;
  area.focus();
  area.setSelectionRange(at, at);
  align(box);
  const place = underlay.querySelectorAll("span")[2].getBoundingClientRect();
  area.scrollTop += place.top - area.getBoundingClientRect().top - area.clientHeight / 2;
}

/** Returns what brings the marks up to date. @param {HTMLElement} root */
export function markErrors(root) {
  const resizing = new ResizeObserver((entries) => {
    for (const { target } of entries) align(/** @type {HTMLElement} */ (target.parentElement));
  });
  for (const area of root.querySelectorAll("[data-code] > textarea")) {
    const box = /** @type {HTMLElement} */ (area.parentElement);
    resizing.observe(area);
    area.addEventListener("scroll", () => align(box));
  }
  root.addEventListener("click", ({ target }) => {
    const box = closest(target, "[data-code] > button")?.parentElement;
    if (box) goToError(box);
  });
  return () => findAll(root, "[data-code]").forEach(mark);
}
