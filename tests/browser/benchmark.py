"""Slider latency and memory of the real app: `python -m tests.browser.benchmark`."""

import statistics
import sys
import tempfile

import psutil
from playwright.sync_api import sync_playwright

from engine import Engine
from engine.bench.masks import LARGE, enlarged
from tests import tiny
from tests.browser import driver

TEMPERATURES = [round(0.31 + 0.05 * n, 2) for n in range(30)]

# From the input event until the frame after the chart's heading shows the new value.
MOVE = """async ([slider, value, heading]) => {
  const chart = document.querySelector('.tab:not([hidden]) [data-panel="stages"]');
  const frame = () => new Promise(requestAnimationFrame);
  const start = performance.now();
  slider.value = value;
  slider.dispatchEvent(new Event("input", { bubbles: true }));
  const shown = () => [...chart.querySelectorAll(".labels b")].some((t) => t.textContent ===
  heading);
  do await frame(); while (!shown());
  await new Promise((done) => setTimeout(done));
  return performance.now() - start;
}"""


def slider_times(screen, title, field, values):
    slider, times = screen.labelled(f"{title} {field}").element_handle(), []
    for value in values:
        times.append(screen.page.evaluate(MOVE, [slider, value, f"→ {title} {value:g}"]))
        screen.settle()
    return times


def report(name, times):
    worst = statistics.quantiles(times, n=10)[-1]
    print(f"{name}: median {statistics.median(times):.0f} ms, 90% under {worst:.0f} ms")


def main():
    with driver.app_process() as (url, process), sync_playwright() as playwright:
        page = driver.launch(playwright).new_page(viewport={"width": 1440, "height": 900})
        screen, app = driver.Screen(page, url), psutil.Process(process.pid)
        screen.wait_for_model()
        print(f"Memory with the model loaded: {app.memory_info().rss / 1e6:,.0f} MB")
        screen.generate("Why is the sky blue?", 64)
        print(f"While the page draws: {screen.panel('status').text_content()}")

        jobs = []
        page.on("request", lambda request: "queue/join" in request.url and jobs.append(request))
        report("Temperature", slider_times(screen, "Temperature", "value", TEMPERATURES))
        report("Top-p", slider_times(screen, "Top-p", "p", [(40 + 2 * n) / 100 for n in range(30)]))
        screen.add("Top-k")
        screen.add("Min-p")
        report("Four stages", slider_times(screen, "Temperature", "value", TEMPERATURES))
        print(f"Jobs sent to the model by the sliders: {len(jobs)}")

        screen.add("Minimum length")
        screen.type("Minimum length n", 512)
        for number in range(6):
            screen.generate(f"Story {number}: " + "a long prompt " * 150, 512)
        print(f"Memory with every cache full: {app.memory_info().rss / 1e6:,.0f} MB")


def large_vocabulary():
    """The sliders never call the model, so a tiny one with 150,000 tokens serves."""
    with tempfile.TemporaryDirectory() as folder:
        tiny.build(vocab_size=LARGE).save_pretrained(folder)
        enlarged(Engine().card().vocabulary.tokenizer).save_pretrained(folder)
        with driver.app_process("--model", folder) as (url, _), sync_playwright() as playwright:
            page = driver.launch(playwright).new_page(viewport={"width": 1440, "height": 900})
            screen = driver.Screen(page, url)
            screen.wait_for_model()
            for tab in ("Sample", "Constrain"):
                screen.tab(tab)
                screen.generate("Why is the sky blue?", 16)
                screen.tokens.last.click()
                times = slider_times(screen, "Temperature", "value", TEMPERATURES)
                report(f"150,000 tokens, {tab}", times)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("main", "large"):
        {"main": main, "large": large_vocabulary}[part]()
