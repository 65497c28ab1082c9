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

/** A point's `customdata` is the action that a click on it takes. */
export async function draw(element, figure, act) {
  const Plotly = await library;
  element.parentElement.toggleAttribute("hidden", !figure.data.length);
  if (!figure.data.length) return;
  await Plotly.react(element, figure.data, figure.layout, CONFIG);
  if (element.dataset.wired) return;
  element.dataset.wired = "true";
  const actionOf = (event) => event.points[0]?.customdata;
  element.on("plotly_click", (event) => actionOf(event) && act(actionOf(event)));
  element.on("plotly_hover", (event) => element.classList.toggle("pointing", !!actionOf(event)));
  element.on("plotly_unhover", () => element.classList.remove("pointing"));
}
