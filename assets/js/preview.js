// Temperature, top-k, top-p and min-p, worked out in the browser while a slider moves.
//
// None of them changes the order of the tokens, and each cuts only from the end. So on logits that
// are already sorted, a column is a count of tokens that are left and their scaled logits.
// tests/browser/test_preview.py holds this file equal to the engine.

import { general } from "./format.js";

const ROUNDING = 1e-7; // as in engine/samplers/maths.py
const COLDEST = 1e-30; // under this, the engine rescales the logits to keep them finite

/** The tokens that are left, in falling order. A column takes only one pass over the vocabulary,
 * which matters within a frame. */
class Sorted {
  /** @param {Float64Array} logits @param {Float64Array} weights exp(logit - top)
   * @param {number} total their sum @param {number} moment the sum of weight * (logit - top) */
  constructor(logits, weights, total, moment) {
    this.logits = logits;
    this.weights = weights;
    this.total = total;
    this.moment = moment;
  }

  /** @param {Float64Array} unscaled @param {number} temperature */
  static of(unscaled, temperature) {
    const [logits, weights] = [new Float64Array(unscaled), new Float64Array(unscaled.length)];
    const top = logits[0] / temperature;
    let total = 0;
    let moment = 0;
    for (let i = 0; i < logits.length; i++) {
      logits[i] /= temperature;
      weights[i] = Math.exp(logits[i] - top);
      total += weights[i];
      moment += weights[i] * (logits[i] - top);
    }
    return new Sorted(logits, weights, total, moment);
  }

  /** @param {number} count */
  first(count) {
    const { logits, weights } = this;
    if (count >= weights.length) return this;
    let total = 0;
    let moment = 0;
    for (let i = 0; i < count; i++) {
      total += weights[i];
      moment += weights[i] * (logits[i] - logits[0]);
    }
    return new Sorted(logits.subarray(0, count), weights.subarray(0, count), total, moment);
  }

  /** @param {number} temperature */
  scaled(temperature) {
    return temperature === 0 ? this.first(1) : Sorted.of(this.logits, temperature);
  }

  /** How many tokens it takes for their probabilities to reach `p`. @param {number} p */
  reaching(p) {
    const { weights, total } = this;
    let count = 0;
    let sum = 0;
    do sum += weights[count++] / total;
    while (sum < p - ROUNDING && count < weights.length);
    return count;
  }

  /** How many tokens have at least `p` times the best one's probability. @param {number} p */
  within(p) {
    const { weights, total } = this;
    const floor = p * (1 / total) * (1 - ROUNDING);
    let count = 1;
    while (count < weights.length && weights[count] / total >= floor) count++;
    return count;
  }

  /** The probability of all but these places. It is summed, so a tiny or empty tail is exact.
   * @param {number[]} places */
  outside(places) {
    const { weights, total } = this;
    let sum = 0;
    let next = 0;
    for (const place of [...places.toSorted((a, b) => a - b), weights.length]) {
      for (; next < place; next++) sum += weights[next];
      next = place + 1;
    }
    return sum / total;
  }
}

/** @param {number} p */
const isShare = (p) => p >= 0 && p <= 1;

/** @type {Record<string, {title: string, field: string, valid: (value: number) => boolean,
 *   apply: (left: Sorted, value: number) => Sorted}>} */
export const STAGES = {
  temperature: {
    title: "Temperature",
    field: "value",
    valid: (value) => value === 0 || (value >= COLDEST && value <= 100),
    apply: (left, value) => left.scaled(value),
  },
  top_k: {
    title: "Top-k",
    field: "k",
    valid: (k) => Number.isInteger(k) && k >= 0 && k <= 1e7,
    apply: (left, k) => (k ? left.first(k) : left),
  },
  top_p: {
    title: "Top-p",
    field: "p",
    valid: isShare,
    apply: (left, p) => (p === 1 ? left : left.first(left.reaching(p))),
  },
  min_p: {
    title: "Min-p",
    field: "p",
    valid: isShare,
    apply: (left, p) => left.first(left.within(p)),
  },
};

/** The stages of `chain` that are switched on; null if one is not valid, or needs the engine.
 * @param {unknown} chain */
export function previewable(chain) {
  if (!Array.isArray(chain)) return null;
  const stages = [];
  let cooling = 1;
  for (const [card, given] of chain.entries()) {
    if (given?.enabled === false) continue;
    const kind = Object.hasOwn(STAGES, given?.type) ? STAGES[given.type] : null;
    const value = kind && given[kind.field];
    if (!kind || typeof value !== "number" || !kind.valid(value)) return null;
    if (kind === STAGES.temperature) cooling *= value || 1;
    stages.push({ kind, value, card });
  }
  return cooling >= COLDEST ? stages : null;
}

/** @typedef {NonNullable<ReturnType<typeof previewable>>} Stages */

/** Reads what `packed_basis` in playground/ui/distribution.py wrote.
 * @param {ArrayBuffer} buffer @returns {Basis} */
export function unpack(buffer) {
  const [length, size] = new Uint32Array(buffer, 0, 2);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 8, length)));
  return { ...header, logits: new (size === 4 ? Float32Array : Float64Array)(buffer, 8 + length) };
}

/** @param {string} label @param {Sorted} left @param {(number | null)[]} places @returns {Column} */
function column(label, left, places) {
  const { logits, weights, total, moment } = left;
  const kept = places.map((place) => (place !== null && place < weights.length ? place : null));
  return {
    label,
    probs: kept.map((place) => (place === null ? 0 : weights[place] / total)),
    logits: kept.map((place) => (place === null ? null : logits[place])),
    tail: left.outside(kept.filter((place) => place !== null)),
    kept: weights.length,
    entropy: (Math.log(total) - moment / total) / Math.LN2,
    unknown: 0,
    approximate: false,
  };
}

/** The row of the token that is taken from `left`: by Gumbel-max, where it is drawn.
 * @param {Basis} basis @param {Sorted} left */
function pickedRow(basis, left) {
  if (basis.pick === "best") return basis.places.indexOf(0);
  const scores = basis.places.map((place, row) => {
    const noise = basis.noise[row];
    if (noise === null || place === null || place >= left.weights.length) return -Infinity;
    return left.logits[place] - left.logits[0] + noise;
  });
  return scores.indexOf(Math.max(...scores));
}

/** The last chain that was worked out. A slider changes nothing before its own stage.
 * @type {{basis?: Basis, stages: Stages, lefts: Sorted[]}} */
let latest = { stages: [], lefts: [] };

/** What is left before the first stage, and after each. @param {Basis} basis @param {Stages} stages */
function throughStages(basis, stages) {
  if (latest.basis !== basis) {
    latest = { basis, stages: [], lefts: [Sorted.of(new Float64Array(basis.logits), 1)] };
  }
  const lefts = [latest.lefts[0]];
  let unchanged = true;
  for (const [index, { kind, value }] of stages.entries()) {
    unchanged &&= latest.stages[index]?.kind === kind && latest.stages[index].value === value;
    lefts.push(unchanged ? latest.lefts[index + 1] : kind.apply(lefts[index], value));
  }
  latest = { basis, stages, lefts };
  return lefts;
}

/** What `tabulate` would give for these stages; null where no token is left to begin with.
 * @param {Basis} basis @param {Stages} stages
 * @param {number | null} fixedPick the token that is taken, where the logits cannot say */
export function preview(basis, stages, fixedPick) {
  if (!basis.logits.length) return null;
  const lefts = throughStages(basis, stages);
  const last = lefts[lefts.length - 1];
  const picked = basis.pick === "fixed" ? fixedPick : basis.rows[pickedRow(basis, last)].id;
  const shown = basis.rows.map((row, index) => basis.shown[index] || row.id === picked);
  /** @template T @param {T[]} values */
  const onShow = (values) => values.filter((_, index) => shown[index]);
  const before = basis.columns.map((given) => ({
    ...given,
    probs: onShow(given.probs),
    logits: onShow(given.logits),
    tail: given.probs.reduce((tail, p, index) => (shown[index] ? tail : tail + p), given.tail),
  }));
  const after = stages.map(({ kind, value }, index) =>
    column(`${kind.title} ${general(value)}`, lefts[index + 1], onShow(basis.places)),
  );
  const cards = stages.map(({ card }) => card);
  return { rows: onShow(basis.rows), columns: [...before, ...after], picked, cards };
}
