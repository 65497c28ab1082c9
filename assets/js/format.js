// Numbers as the engine writes them, so that a preview and the engine's answer read the same.

/** Python's f"{value:.{digits}f}". It rounds an exact half to even, where toFixed rounds it up.
 * @param {number} value @param {number} digits */
export function fixed(value, digits) {
  const long = value.toFixed(digits + 30);
  const [kept, dropped] = [long.slice(0, -30), long.slice(-30)];
  return /^50*$/.test(dropped) && /[02468]$/.test(kept) ? kept : value.toFixed(digits);
}

/** Python's f"{value:.{digits}e}". @param {number} value @param {number} digits */
export const exponential = (value, digits) =>
  value.toExponential(digits).replace(/e([+-])(\d)$/, "e$10$2");

/** The power of ten of `value`, once it is rounded. @param {number} value @param {number} figures */
const magnitude = (value, figures) => Number(value.toExponential(figures - 1).split("e")[1]);

/** Python's f"{value:.{figures}g}". @param {number} value */
export function general(value, figures = 6) {
  const power = magnitude(value, figures);
  if (power < -4 || power >= figures) return exponential(value, figures - 1).replace(/\.?0*e/, "e");
  return power === figures - 1
    ? value.toFixed(0)
    : String(Number(fixed(value, figures - 1 - power)));
}

/** As `percent` in engine/samplers/maths.py. @param {number} probability */
export function percent(probability) {
  const value = probability * 100;
  if (value === 0 || value === 100) return `${value}%`;
  if (value >= 99.95) return ">99.9%";
  if (value >= 1) return `${fixed(value, 1)}%`;
  if (value < 1e-6) return "<0.000001%";
  return `${fixed(value, 1 - magnitude(value, 2))}%`;
}

const GROUPED = new Intl.NumberFormat("en-US");
/** @param {number} value */
export const grouped = (value) => GROUPED.format(value);

const WIDE =
  /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{Emoji_Presentation}\u3000-\u303f\uff01-\uff60]/u;

/** `text` cut to this many monospace columns. @param {string} text @param {number} columns */
export function fitted(text, columns) {
  const chars = [...text];
  const widths = chars.map((char) => (WIDE.test(char) ? 2 : 1));
  let total = widths.reduce((sum, width) => sum + width, 0);
  if (total <= columns) return text;
  while (total > columns - 1 && widths.length) total -= widths.pop() ?? 0;
  return `${chars.slice(0, widths.length).join("")}…`;
}
