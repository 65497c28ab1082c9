// Draws the main picture: the same tokens, in one column for the model and one after each stage.

import { exponential, fitted, fixed, general, grouped, percent } from "./format.js";
import { h } from "./vendor/preact.js";
import { widthOf, wrapped } from "./wrapping.js";

const [HEAD, ROW, BAR, LINE] = [44, 25, 15, 12.5]; // heights, in pixels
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

/** @param {Distribution} data @param {number} room @param {boolean} bare */
function measure(data, room, bare) {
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
    bare,
    partial: data.columns[0].approximate,
  };
}

/** @param {number} value @param {boolean} asLogits */
function figure(value, asLogits) {
  if (asLogits) return Math.abs(value) < 1e4 ? fixed(value, 2) : exponential(value, 1);
  return value >= 1e-4 || value === 0 ? percent(value) : "<0.01%";
}

/** A stage's value stays, and its name is cut. @param {string} label @param {number} room */
function fittedTitle(label, room) {
  const [, name, value] = label.match(/^(\D+)( \S{1,6})$/) ?? ["", label, ""];
  return fitted(name, room - value.length) + value;
}

/** @param {Distribution} data @param {Grid} grid @param {number} index */
function heading(data, { left, span, roomy, bare }, index) {
  const column = data.columns[index];
  const [about, room] = [column.approximate ? "≈" : "", Math.floor(span / 7.6)];
  const count = grouped(column.kept);
  const kept = !index && about ? `${count} known` : `${about}${count} kept`;
  const bits = `${about}${fixed(column.entropy, 1)} bits`;
  const summary = bare ? `${count} tokens` : `${kept} · ${bits}`;
  const words =
    roomy || bare
      ? [
          text(0, -10, (index ? "→ " : "") + fittedTitle(column.label, room - 2), "bold title"),
          text(0, 7, summary, "muted"),
        ]
      : [
          text(0, -14, fittedTitle(column.label, room - 1), "bold title"),
          text(0, 0, kept, "muted"),
          text(0, 14, bits, "muted"),
        ];
  const card = data.cards[index - (data.columns.length - data.cards.length)];
  return item(
    `column ${index}`,
    `${column.label}\n${bare ? summary : `${kept}, ${about}${fixed(column.entropy, 3)} bits`}`,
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

/** The whole reason for which the mask removed a row's token. It stands beside the bar if two lines
 * hold it, and otherwise under the bar. It makes the row taller by `extra`.
 * @param {Distribution} data @param {Grid} grid @param {number} index */
function maskReason(data, { ranks, left, span, room, length }, index) {
  const [{ reason }, model] = [data.rows[index], data.columns[0]];
  const was = valueAt(model, index, data.as_logits);
  if (!reason || was === null) return { parts: [], extra: 0 };
  const [mask, cls] = [left + span, "toned removed reason"];
  const x = mask + length(was, model) + 5;
  const beside = wrapped(`✕ ${reason}`, room - x);
  if (beside.length <= 2 && beside.every((line) => x + widthOf(line) <= room)) {
    const top = (-LINE * (beside.length - 1)) / 2;
    const parts = beside.map((line, n) => text(x, top + n * LINE, line, cls));
    return { parts, extra: 3 * (beside.length - 1) };
  }
  const lines = wrapped(reason, room - ranks);
  const start = Math.min(mask, room - Math.max(...lines.map(widthOf)) - 1);
  const under = lines.map((line, n) => text(start, ROW / 2 + 4 + n * LINE, line, cls));
  return { parts: [text(x, 0, "✕", "toned removed"), ...under], extra: LINE * lines.length };
}

/** One row's bar in each column, with the dashed outline of what it was before.
 * @param {Distribution} data @param {Grid} grid @param {number} index
 * @param {string[]} about the row's name, then its standing in each column */
function cells(data, { left, span, roomy, length }, index, [name, ...standings]) {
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
      if (!row?.reason) words = `✕ ${old < span - 80 ? "removed" : "cut"}`;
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

/** @param {Distribution} data @param {Grid} grid @param {number} index
 * @param {number} y @param {Content[]} reason */
function tokenRow(data, grid, index, y, reason) {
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
    ...reason,
  ];
  /** @type {Action | null} */
  const force =
    position === null || row.reason || grid.bare
      ? null
      : { do: "Job", name: "force", position, token: row.id };
  return item(`token ${row.id}`, about.join("\n"), force, "kept", at(0, y), parts);
}

/** @param {Distribution} data @param {Grid} grid @param {number} y */
function tailRow(data, grid, y) {
  const index = data.rows.length;
  const name = grid.letters > 8 && !grid.partial ? "all the rest" : "the rest";
  const about = [name, ...data.columns.map((column) => standing(column, index))];
  const parts = [
    box(0, grid.width, ROW - 1, "outline"),
    text(grid.left - 12, 0, name, "mono end muted"),
    ...cells(data, grid, index, about),
  ];
  return item("tail", about.join("\n"), null, "rest", at(0, y), parts);
}

/** @param {Distribution} data @param {Grid} grid @param {number} y */
function unknownRow({ columns: [model], as_logits }, { left, length }, y) {
  const reach = as_logits ? 0 : length(model.unknown, model);
  const words = `${figure(model.unknown, false)} not listed by the server`;
  const parts = [
    text(left - 12, 0, "unknown", "mono end muted"),
    box(left, reach, BAR, "before"),
    text(left + reach + 5, 0, words, "muted"),
  ];
  return h("g", { key: "unknown", style: at(0, y) }, ...parts);
}

/** @param {Distribution} data @param {Grid} grid */
function caption({ columns, as_logits, hint }, { bare }) {
  const [first, last] = [columns[0], columns[columns.length - 1]];
  if (bare) {
    const words = "A bar is a token's probability of coming next. Together they add up to 100%.";
    return h("p", { class: "caption" }, words);
  }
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

/** The drawing and its caption. For newcomers, the model's column on its own is drawn bare, with no
 * word of what samplers keep or of forcing a token.
 * @param {Distribution} data @param {number} room */
export function distribution(data, room, forNewcomers = false) {
  const bare = forNewcomers && data.columns.length === 1 && !data.columns[0].approximate;
  const grid = measure(data, Math.max(240, room), bare);
  let bottom = HEAD;
  /** Makes room for one more row, and gives the middle of its bar. */
  const next = (extra = 0) => {
    bottom += ROW + extra;
    return bottom - extra - ROW / 2;
  };
  /** @type {Content[]} */
  const rows = data.rows.map((_, index) => {
    const { parts, extra } = maskReason(data, grid, index);
    return tokenRow(data, grid, index, next(extra), parts);
  });
  if (others(data.columns[0])) rows.push(tailRow(data, grid, next()));
  if (grid.partial) rows.push(unknownRow(data, grid, next()));
  const headings = data.columns.map((_, index) => heading(data, grid, index));
  const size = { width: grid.width.toFixed(1), height: Math.ceil(bottom) + 4 };
  const layers = [h("g", null, headings), h("g", null, rows)];
  return [h("svg", { class: "drawing", ...size }, ...layers), caption(data, grid)];
}
