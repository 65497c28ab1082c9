// Figures, drawn in place by plotly.py's own copy of plotly.js.

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };
let library;

export function loadPlotly(url) {
  library = new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: url });
    script.onload = () => resolve(window.Plotly);
    script.onerror = reject;
    document.head.append(script);
  });
}

/** Text at pixel positions. As HTML it takes a tenth of the time that plotly takes for it. */
function showLabels(element, traces) {
  const html = traces.map(({ x, y, text, textfont, textposition }) => {
    const spans = text.map(
      (own, i) => `<span style="left:${x[i]}px;top:${y[i]}px;color:${textfont.color[i]}">${own}</span>`,
    );
    const font = `font:${textfont.size}px/1.25 ${textfont.family}`;
    return `<div class="${textposition.split(" ")[1]}" style="${font}">${spans.join("")}</div>`;
  });
  let layer = element.querySelector(".labels");
  if (!layer) {
    layer = Object.assign(document.createElement("div"), { className: "labels" });
    element.querySelector(".main-svg").after(layer); // under the hover boxes
  }
  layer.innerHTML = html.join(""); // the server has escaped every string in it
}

/** Outlines, in every figure on show, the rectangles that its layout lists under `key`. */
function light(key) {
  document.querySelectorAll(".playground .light").forEach((outline) => outline.remove());
  for (const plot of document.querySelectorAll(".tab:not([hidden]) .plot")) {
    for (const [left, top, width, height] of plot.layout?.meta?.lights?.[key] ?? []) {
      const outline = Object.assign(document.createElement("div"), { className: "light" });
      outline.style.cssText = `left:${left}px;top:${top}px;width:${width}px;height:${height}px`;
      plot.parentElement.append(outline);
    }
  }
}

/** A point's `customdata` is the action that a click on it takes, and what a hover lights. */
export async function draw(element, figure, act) {
  const Plotly = await library;
  element.parentElement.toggleAttribute("hidden", !figure.data.length);
  if (!figure.data.length) return;
  light();
  const isLabels = (trace) => trace.meta === "labels";
  await Plotly.react(element, figure.data.filter((trace) => !isLabels(trace)), figure.layout, CONFIG);
  showLabels(element, figure.data.filter(isLabels));
  element.figure = figure;
  const [frame, focus] = [element.parentElement, figure.layout.meta?.focus];
  if (focus) frame.scrollTo(focus[0] - frame.clientWidth / 2, focus[1] - frame.clientHeight / 2);
  if (element.dataset.wired) return;
  element.dataset.wired = "true";
  const actionOf = (event) => event.points[0]?.customdata;
  element.on("plotly_click", (event) => actionOf(event) && act(actionOf(event)));
  const hover = (action) => {
    element.classList.toggle("pointing", !!action);
    light(action?.light);
  };
  element.on("plotly_hover", (event) => hover(actionOf(event)));
  element.on("plotly_unhover", () => hover(null));
}

/** From the whole figure, so plotly draws its labels too. */
export async function save(element, filename, format) {
  const { width, height } = element.figure.layout;
  const options = { filename, format, width, height, scale: format === "png" ? 2 : 1 };
  await (await library).downloadImage(structuredClone(element.figure), options);
}
