// Saves a figure as SVG or PNG, with a caption that names its prompt, model and settings.

import { download } from "./dom.js";
import { facts } from "./state.js";
import { wrapped } from "./wrapping.js";

const SVG = "http://www.w3.org/2000/svg";
const [MARGIN, LINE, FONT] = [12, 17, "system-ui, sans-serif"];
const STYLES = [
  ...["fill", "stroke", "stroke-width", "stroke-dasharray", "paint-order", "rx", "font-family"],
  ...["font-size", "font-weight", "text-anchor", "dominant-baseline", "text-decoration-line"],
];

/** A copy that needs no style sheet, and that editors without CSS transforms read too.
 * @param {SVGSVGElement} drawing */
function selfContained(drawing) {
  const copy = /** @type {SVGSVGElement} */ (drawing.cloneNode(true));
  const originals = [...drawing.querySelectorAll("*")];
  for (const [index, element] of [...copy.querySelectorAll("*")].entries()) {
    const original = /** @type {SVGElement} */ (originals[index]);
    const computed = getComputedStyle(original);
    for (const name of element.getAttributeNames()) {
      if (!["x", "y", "width", "height", "r", "d"].includes(name)) element.removeAttribute(name);
    }
    const place = original.style.translate.replaceAll("px", "");
    if (place) element.setAttribute("transform", `translate(${place})`);
    if (element.tagName === "g") continue;
    for (const name of STYLES) {
      const value = computed.getPropertyValue(name).replace("rgba(0, 0, 0, 0)", "none");
      if (value !== "auto") element.setAttribute(name.replace("-line", ""), value);
    }
  }
  copy.setAttribute("style", "white-space:pre");
  return copy;
}

/** @param {import("./charts.js").Charts} charts @param {Chart} chart */
async function plotted(charts, chart) {
  const { width, height } = chart.layout;
  const options = { format: "svg", width, height, imageDataOnly: true };
  const text = await (await charts.library()).toImage(structuredClone(chart), options);
  return new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
}

/** @param {string} name @param {Record<string, string | number>} attributes */
function made(name, attributes, text = "") {
  const element = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  element.textContent = text.toWellFormed().replace(/\p{Cc}/gu, " "); // XML cannot hold those
  return element;
}

/** @param {Element} picture @param {string[]} caption */
function captioned(picture, caption) {
  const [inner, tall] = ["width", "height"].map((side) => Number(picture.getAttribute(side)));
  const room = Math.max(inner, 360);
  const lines = caption.flatMap((sentence) => wrapped(sentence, room));
  const [width, height] = [
    Math.ceil(room + 2 * MARGIN),
    Math.ceil(tall + 2 * MARGIN + LINE * lines.length),
  ];
  const colour = (/** @type {string} */ name) =>
    getComputedStyle(document.body).getPropertyValue(name);
  const look = { x: MARGIN, fill: colour("--muted"), "font-family": FONT, "font-size": 12 };
  const whole = made("svg", { width, height, viewBox: `0 0 ${width} ${height}` });
  for (const side of ["x", "y"]) picture.setAttribute(side, String(MARGIN));
  whole.append(
    made("rect", { width, height, fill: colour("--card") }),
    picture,
    ...lines.map((line, n) => made("text", { ...look, y: MARGIN + tall + LINE * (n + 1) }, line)),
  );
  return new Blob([new XMLSerializer().serializeToString(whole)], { type: "image/svg+xml" });
}

/** @param {Blob} svg @returns {Promise<Blob>} */
async function rasterised(svg) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(svg) });
  await image.decode();
  const canvas = new OffscreenCanvas(2 * image.width, 2 * image.height);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return canvas.convertToBlob();
}

/** @param {import("./panels.js").Panels} panels @param {string} name @param {string} format */
export async function saveImage(panels, name, format) {
  const slot = panels.slots()[name];
  const [chart, drawing] = [panels.charts.shown.get(slot), slot?.querySelector("svg")];
  const picture = chart ? await plotted(panels.charts, chart) : drawing && selfContained(drawing);
  if (!picture) return;
  const own = chart?.caption ?? JSON.parse(drawing?.dataset.caption ?? "[]");
  const svg = captioned(picture, own.length ? own : (facts().caption ?? []));
  download(`${name}.${format}`, format === "png" ? await rasterised(svg) : svg);
}
