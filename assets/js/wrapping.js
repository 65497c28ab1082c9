// Measures and breaks the text of drawings, since SVG wraps nothing by itself.

/** @type {CanvasRenderingContext2D | undefined} */
let ruler;

/** In pixels, in the drawings' font. @param {string} text */
export function widthOf(text) {
  if (!ruler) {
    ruler = /** @type {CanvasRenderingContext2D} */ (
      document.createElement("canvas").getContext("2d")
    );
    ruler.font = "12px system-ui, sans-serif";
  }
  return ruler.measureText(text).width;
}

/** Breaks at spaces, and anywhere in a word that is wider than a line.
 * @param {string} sentence @param {number} width */
export function wrapped(sentence, width) {
  if (widthOf(sentence) <= width) return [sentence];
  const lines = [""];
  for (const word of sentence.match(/\s*\S{1,24}/gu) ?? []) {
    const line = lines[lines.length - 1];
    if (line && widthOf(line + word) > width) lines.push(word.trim());
    else lines[lines.length - 1] += word;
  }
  return lines;
}
