// Temperature, top-k, top-p and min-p, worked out in the browser while a slider moves.
//
// None of them changes the order of the tokens, and each cuts only from the end. So on logits that
// are already sorted, a column is a count of tokens that are left and their scaled logits.
// tests/browser/test_preview.py holds this file equal to the engine.

import { general } from "./format.js";

const ROUNDING = 1e-7; // as in engine/samplers/maths.py
const COLDEST = 1e-30; // under this, the engine rescales the logits to keep them finite

/** The tokens that are left, in falling order. `weights` are exp(logit - top). */
class Sorted {
  /** @param {ArrayLike<number>} logits @param {Float64Array} [weights] if they are known */
  constructor(logits, weights = weighed(logits)) {
    this.logits = logits;
    this.weights = weights;
    this.total = 0;
    this.moment = 0;
    for (let i = 0; i < weights.length; i++) {
      this.total += weights[i];
      this.moment += weights[i] * (logits[i] - logits[0]);
    }
  }

  /** @param {number} count */
  first(count) {
    if (count >= this.weights.length) return this;
    return new Sorted(this.logits, this.weights.subarray(0, count));
  }

  /** @param {number} temperature */
  scaled(temperature) {
    if (temperature === 0) return this.first(1);
    const logits = new Float64Array(this.weights.length);
    for (let i = 0; i < logits.length; i++) logits[i] = this.logits[i] / temperature;
    return new Sorted(logits);
  }

  /** How many tokens it takes for their probabilities to reach `p`. @param {number} p */
  reaching(p) {
    let [count, sum] = [0, 0];
    do sum += this.weights[count++] / this.total;
    while (sum < p - ROUNDING && count < this.weights.length);
    return count;
  }

  /** How many tokens have at least `p` times the best one's probability. @param {number} p */
  within(p) {
    const floor = p * (1 / this.total) * (1 - ROUNDING);
    let count = 1;
    while (count < this.weights.length && this.weights[count] / this.total >= floor) count++;
    return count;
  }
}

/** @param {ArrayLike<number>} logits */
function weighed(logits) {
  const weights = new Float64Array(logits.length);
  for (let i = 0; i < weights.length; i++) weights[i] = Math.exp(logits[i] - logits[0]);
  return weights;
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
  // Summed, not subtracted, so that a tiny or an empty tail is exact.
  const others = weights.slice();
  for (const place of kept) if (place !== null) others[place] = 0;
  let tail = 0;
  for (let i = 0; i < others.length; i++) tail += others[i];
  return {
    label,
    probs: kept.map((place) => (place === null ? 0 : weights[place] / total)),
    logits: kept.map((place) => (place === null ? null : logits[place])),
    tail: tail / total,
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

/** What `tabulate` would give for these stages; null where no token is left to begin with.
 * @param {Basis} basis @param {NonNullable<ReturnType<typeof previewable>>} stages
 * @param {number | null} fixedPick the token that is taken, where the logits cannot say */
export function preview(basis, stages, fixedPick) {
  if (!basis.logits.length) return null;
  const lefts = [new Sorted(basis.logits)];
  for (const { kind, value } of stages) lefts.push(kind.apply(lefts[lefts.length - 1], value));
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
