// Charts with axes. plotly.js is loaded when the first of them is due, after the main picture.

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: false };

/** Resolves once the browser has painted. @returns {Promise<void>} */
const painted = () =>
  new Promise((done) => (document.hidden ? done() : requestAnimationFrame(() => setTimeout(done))));

export class Charts {
  /** What each slot shows or is about to show. @type {WeakMap<HTMLElement, Chart>} */
  shown = new WeakMap();
  /** @type {Set<HTMLElement>} */
  due = new Set();
  isBusy = false;
  /** @type {Promise<Plotly> | undefined} */
  loading;

  /** @param {string} address of plotly.js @param {(actions: Action[]) => void} act
   * @param {() => void} finished */
  constructor(address, act, finished) {
    this.address = address;
    this.act = act;
    this.finished = finished;
  }

  library() {
    this.loading ??= new Promise((resolve, reject) => {
      const script = Object.assign(document.createElement("script"), { src: this.address });
      script.onload = () => resolve(window.Plotly);
      script.onerror = () => {
        this.loading = undefined;
        reject(new Error("plotly.js did not load."));
      };
      document.head.append(script);
    });
    return this.loading;
  }

  /** @param {HTMLElement} slot @param {Chart} chart */
  draw(slot, chart) {
    if (!this.shown.has(slot)) slot.replaceChildren(document.createElement("div"));
    const area = /** @type {HTMLElement} */ (slot.firstElementChild);
    area.style.height = `${chart.layout.height}px`; // so that nothing moves when it is drawn
    this.shown.set(slot, chart);
    this.due.add(slot);
    if (!this.isBusy) this.drawAll();
  }

  /** @param {HTMLElement} slot */
  remove(slot) {
    if (!this.shown.delete(slot)) return;
    this.due.delete(slot);
    if (slot.querySelector(".main-svg")) window.Plotly.purge(slot.children[0]);
    slot.replaceChildren();
  }

  /** One chart a frame, so that input is answered between them. */
  async drawAll() {
    this.isBusy = true;
    try {
      await painted();
      const Plotly = await this.library();
      for (const slot of this.due) {
        this.due.delete(slot);
        const { data, layout } = structuredClone(/** @type {Chart} */ (this.shown.get(slot)));
        const area = /** @type {PlotlyElement} */ (slot.firstElementChild);
        const isNew = !area.hasChildNodes();
        await Plotly.react(area, data, layout, CONFIG);
        if (isNew && area.isConnected) {
          area.on("plotly_click", ({ points }) => this.act(points[0]?.customdata ?? []));
        }
        await painted();
      }
    } catch (error) {
      for (const slot of this.due) slot.dataset.digest = ""; // so that the next view tries again
      console.warn(error);
    } finally {
      this.isBusy = false;
      this.finished();
    }
  }
}
