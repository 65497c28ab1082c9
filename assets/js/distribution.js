// Draws the main picture: the same tokens, in one column for the model and one after each stage.

import { exponential, fitted, fixed, general, grouped, percent } from "./format.js";
import { h } from "./vendor/preact.js";

const [HEAD, ROW, BAR] = [44, 25, 15]; // heights, in pixels
const [ROOMY, NARROWEST] = [158, 80]; // widths of a column with words, and of one with signs
const CHARACTER = 7.3;

/** @typedef {ReturnType<typeof measure>} Grid */
/** @typedef {import("./vendor/preact.js").ComponentChildren} Content */

/** @param {number} x @param {number} y */
const at = (x, y) => `translate:${x.toFixed(1)}px ${y.toFixed(1)}px`;

/** @param {number} x @param {number} y @param {Content} words @param {string} cls */
const text = (x, y, words, cls) => h("text", { class: cls, style: at(x, y) }, words);

/** Centred on the row. @param {number} x @param {number} width @param {number} height
 * @param {string} cls @param {string} [tip] */
function box(x, width, height, cls, tip) {
  const place = { x: x.toFixed(1), y: -height / 2, width: width.toFixed(1), height };
  return h("rect", { class: cls, ...place, "data-tip": tip });
}

/** A part that the pointer and the keyboard can reach, as `item` in playground/ui/svg makes them.
 * @param {string} key @param {string} label @param {Action | null} action @param {string} cls
 * @param {string} place @param {Content[]} content */
function item(key, label, action, cls, place, content) {
  const attributes = {
    key,
    class: `item ${cls}`,
    tabindex: -1,
    role: /** @type {"button" | "img"} */ (action ? "button" : "img"),
    "data-action": action && JSON.stringify([action]),
    "data-key": key,
    "aria-label": label,
    style: place,
  };
  return h("g", attributes, ...content);
}

/** How many of a column's tokens have no row. @param {Column} column */
const others = (column) => column.kept - column.logits.filter((logit) => logit !== null).length;

/** From a value to a bar's length, on one scale for every column.
 * @param {Distribution} data @param {number} room
 * @returns {(value: number, column: Column) => number} */
function scale({ columns, as_logits }, room) {
  if (as_logits) {
    // Only differences between logits mean anything, so each column's best is full length.
    /** @param {Column} column */
    const shown = (column) => column.logits.filter((logit) => logit !== null);
    const spreads = columns.map((each) => Math.max(...shown(each)) - Math.min(...shown(each)));
    const deepest = 1.05 * Math.max(1, ...spreads);
    return (logit, column) => room * (1 - (Math.max(...shown(column)) - logit) / deepest);
  }
  // It moves in steps, so that a column that a drag leaves alone mostly stays still.
  const largest = Math.max(...columns.flatMap((column) => [column.tail, ...column.probs]));
  const full = [0.25, 0.5].find((step) => largest <= step) ?? 1;
  return (prob) => Math.max(1, (room * prob) / full);
}

/** @param {Distribution} data @param {number} room */
function measure(data, room) {
  const [letters, count] = [room > 600 ? 16 : 8, data.columns.length];
  const ranks = 8 + 7 * grouped(Math.max(1, ...data.rows.map((row) => row.rank))).length;
  const left = ranks + letters * CHARACTER + 14;
  const roomy = (room - left - 78) / count >= ROOMY;
  const margin = roomy ? 78 : 12; // for the last column's mark
  const span = Math.max(NARROWEST, (room - left - margin) / count);
  const length = scale(data, span - (roomy ? 62 : 56));
  const width = left + span * count + margin;
  return {
    letters,
    ranks,
    left,
    roomy,
    span,
    width,
    room,
    length,
    partial: data.columns[0].approximate,
  };
}

/** @param {number} value @param {boolean} asLogits */
function figure(value, asLogits) {
  if (asLogits) return Math.abs(value) < 1e4 ? fixed(value, 2) : exponential(value, 1);
  return value >= 1e-4 || value === 0 ? percent(value) : "<.01%";
}

/** A stage's value stays, and its name is cut. @param {string} label @param {number} room */
function fittedTitle(label, room) {
  const [, name, value] = label.match(/^(\D+)( \S{1,6})$/) ?? ["", label, ""];
  return fitted(name, room - value.length) + value;
}

/** @param {Distribution} data @param {Grid} grid @param {number} index */
function heading(data, { left, span, roomy }, index) {
  const column = data.columns[index];
  const [about, room] = [column.approximate ? "≈" : "", Math.floor(span / 7.6)];
  const count = grouped(column.kept);
  const kept = !index && about ? `${count} known` : `${about}${count} kept`;
  const bits = `${about}${fixed(column.entropy, 1)} bits`;
  const words = roomy
    ? [
        text(0, -10, (index ? "→ " : "") + fittedTitle(column.label, room - 2), "bold title"),
        text(0, 7, `${kept} · ${bits}`, "muted"),
      ]
    : [
        text(0, -14, fittedTitle(column.label, room - 1), "bold title"),
        text(0, 0, kept, "muted"),
        text(0, 14, bits, "muted"),
      ];
  const card = data.cards[index - (data.columns.length - data.cards.length)];
  return item(
    `column ${index}`,
    `${column.label}\n${kept}, ${about}${fixed(column.entropy, 3)} bits`,
    card === undefined ? null : { do: "Set", values: { "ui.stage": card } },
    "",
    at(left + index * span, HEAD / 2),
    [box(-3, span, HEAD - 2, "outline"), ...words],
  );
}

/** Null where the row has been removed. The row after the last token's is the tail.
 * @param {Column} column @param {number} row @param {boolean} asLogits */
function valueAt(column, row, asLogits) {
  if (row === column.logits.length) {
    return others(column) && !asLogits ? Math.max(0, column.tail - column.unknown) : null;
  }
  return asLogits || column.logits[row] === null ? column.logits[row] : column.probs[row];
}

/** @param {Column} column @param {number} row */
function standing(column, row) {
  if (row === column.logits.length) {
    const tail = general(Math.max(0, column.tail - column.unknown), 4);
    return `${column.label}: ${grouped(others(column))} other tokens, p = ${tail}`;
  }
  const logit = column.logits[row];
  if (logit === null) return `${column.label}: removed`;
  const numbers = `p = ${general(column.probs[row], 4)}, logit ${general(logit, 5)}`;
  return `${column.label}: ${column.favoured?.[row] ? "favoured, " : ""}${numbers}`;
}

/** The sign of the token that is taken, or of the one that is in the text.
 * @param {Distribution} data @param {Row} row @param {boolean} roomy */
function mark(data, row, roomy) {
  if (row.id !== data.picked && row.id !== data.written) return null;
  const [sign, words] = row.id === data.picked ? ["◀", data.verb] : ["◁", "in the text"];
  return roomy ? [" ", h("tspan", { class: "bold" }, `${sign} ${words}`)] : sign;
}

/** One row's bar in each column, with the dashed outline of what it was before.
 * @param {Distribution} data @param {Grid} grid @param {number} index
 * @param {string[]} about the row's name, then its standing in each column */
function cells(data, { left, span, roomy, room, length }, index, [name, ...standings]) {
  /** @type {Row | undefined} */
  const row = data.rows[index];
  const values = data.columns.map((column) => valueAt(column, index, data.as_logits));
  const lengths = values.map((value, n) => (value === null ? 0 : length(value, data.columns[n])));
  return data.columns.flatMap((column, n) => {
    const [x, now, was, old] = [
      left + n * span,
      values[n],
      values[n - 1] ?? null,
      lengths[n - 1] ?? 0,
    ];
    const removed = was !== null && now === null;
    let words = "";
    if (removed) {
      const reason =
        row?.reason && fitted(row.reason, Math.max(12, Math.floor((room - x - old) / 6.6) - 3));
      words = `✕ ${reason || (old < span - 80 ? "removed" : "cut")}`;
    } else if (now !== null) {
      words = (n && column.approximate && !data.as_logits ? "≈" : "") + figure(now, data.as_logits);
      if (column.favoured?.[index]) words += " ★";
    } else if (!row && data.as_logits) {
      words = grouped(others(column)) + (roomy ? " tokens" : "");
    }
    const sign = row && n === data.columns.length - 1 && !row.reason && mark(data, row, roomy);
    const tip = [name, standings[n], row?.reason && `Masked: ${row.reason}`];
    const after = x + Math.max(old, lengths[n]) + 5;
    return [
      (now !== null || removed) && box(x, lengths[n], BAR, "filled"),
      was !== null && box(x, old, BAR, removed ? "before removed" : "before"),
      (words || sign) &&
        text(after, 0, sign ? [words, sign] : words, removed ? "toned removed" : "muted"),
      box(n ? x : 0, n ? span : left + span, ROW, "target", tip.filter(Boolean).join("\n")),
    ];
  });
}

/** @param {Distribution} data @param {Grid} grid @param {number} index */
function tokenRow(data, grid, index) {
  const { rows, columns, position } = data;
  const [row, name] = [rows[index], `${fitted(rows[index].label, 40)}\n${rows[index].about}`];
  const unlisted = grid.partial && columns[0].logits[index] === null;
  const about = [name, ...columns.map((column) => standing(column, index))];
  const afterAGap = index > 0 && row.rank > rows[index - 1].rank + 1;
  const parts = [
    box(
      0,
      grid.width,
      ROW - 1,
      row.id === (data.written ?? data.picked) ? "outline wash" : "outline",
    ),
    afterAGap && h("path", { class: "gap", d: `M0 ${-ROW / 2}h${grid.width.toFixed(1)}` }),
    text(grid.ranks - 4, 0, unlisted ? "?" : grouped(row.rank), "small muted end rank"),
    text(grid.left - 12, 0, fitted(row.label, grid.letters), "mono end name"),
    ...cells(data, grid, index, about),
  ];
  /** @type {Action | null} */
  const force =
    position === null || row.reason ? null : { do: "Job", name: "force", position, token: row.id };
  return item(
    `token ${row.id}`,
    about.join("\n"),
    force,
    "kept",
    at(0, HEAD + ROW * (index + 0.5)),
    parts,
  );
}

/** @param {Distribution} data @param {Grid} grid */
function tailRow(data, grid) {
  const index = data.rows.length;
  const name = grid.letters > 8 && !grid.partial ? "all the rest" : "the rest";
  const about = [name, ...data.columns.map((column) => standing(column, index))];
  const parts = [
    box(0, grid.width, ROW - 1, "outline"),
    text(grid.left - 12, 0, name, "mono end muted"),
    ...cells(data, grid, index, about),
  ];
  return item("tail", about.join("\n"), null, "rest", at(0, HEAD + ROW * (index + 0.5)), parts);
}

/** @param {Distribution} data @param {Grid} grid @param {number} index */
function unknownRow({ columns: [model], as_logits }, { left, length }, index) {
  const reach = as_logits ? 0 : length(model.unknown, model);
  const words = `${figure(model.unknown, false)} not listed by the server`;
  const parts = [
    text(left - 12, 0, "unknown", "mono end muted"),
    box(left, reach, BAR, "before"),
    text(left + reach + 5, 0, words, "muted"),
  ];
  return h("g", { key: "unknown", style: at(0, HEAD + ROW * (index + 0.5)) }, ...parts);
}

/** @param {Distribution} data */
function caption({ columns, as_logits, hint }) {
  const [first, last] = [columns[0], columns[columns.length - 1]];
  const noun = `${first.approximate ? "known " : ""}token${first.kept === 1 ? "" : "s"}`;
  const sentences = [
    first.approximate &&
      `${percent(first.unknown)} of the probability is on tokens that the server does not list; ` +
        "≈ marks what they could change.",
    as_logits && "A bar shows how near a logit is to the best of its column.",
    columns.length > 1 && "Dashed is before a sampler and filled is after it.",
    columns.some((column) => column.favoured) && "★ marks a token that the sampler favours.",
    hint,
  ];
  const count = `${grouped(last.kept)} of ${grouped(first.kept)} ${noun} can be picked.`;
  const key = sentences.filter(Boolean).join(" ");
  return h("p", { class: "caption" }, h("b", null, count), ` ${key}`);
}

/** The drawing and its caption. @param {Distribution} data @param {number} room */
export function distribution(data, room) {
  const grid = measure(data, Math.max(240, room));
  /** @type {Content[]} */
  const rows = data.rows.map((_, index) => tokenRow(data, grid, index));
  if (others(data.columns[0])) rows.push(tailRow(data, grid));
  if (grid.partial) rows.push(unknownRow(data, grid, rows.length));
  const headings = data.columns.map((_, index) => heading(data, grid, index));
  const size = { width: grid.width.toFixed(1), height: HEAD + ROW * rows.length + 4 };
  const layers = [h("g", null, headings), h("g", null, rows)];
  return [h("svg", { class: "drawing", ...size }, ...layers), caption(data)];
}
