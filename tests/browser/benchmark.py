"""Latency and memory of the real app: `python -m tests.browser.benchmark [PART ...]`.

The parts are sliders, steps, memory and large. Chromium adds 150 ms to every request.
"""

import re
import statistics
import sys
import tempfile
from contextlib import contextmanager

import psutil
from playwright.sync_api import sync_playwright

from engine import Engine
from engine.bench.masks import LARGE, enlarged
from tests import tiny
from tests.browser import driver

LATENCY_MS = 150
SLIDERS = {
    ("Temperature", "value"): [round(0.31 + 0.05 * n, 2) for n in range(30)],
    ("Top-k", "k"): list(range(6, 36)),
    ("Top-p", "p"): [(31 + 2 * n) / 100 for n in range(30)],
    ("Min-p", "p"): [(11 + n) / 100 for n in range(30)],
}

# From an event, at any phase of a frame, until the frame that shows its result is painted.
TIMED = """
  const tab = document.querySelector(".tab:not([hidden])");
  const timed = async (act, isShown, pause) => {
    await new Promise((done) => setTimeout(done, pause + 17 * Math.random()));
    const start = performance.now();
    act();
    do {
      await new Promise(requestAnimationFrame);
      if (performance.now() > start + 20000) throw new Error("It was never shown.");
    } while (!isShown());
    await new Promise((done) => setTimeout(done));
    return performance.now() - start;
  };
  const times = [];
"""
DRAG = f"""async ([title, field, values, pause]) => {{ {TIMED}
  const slider = tab.querySelector(`[type="range"][aria-label="${{title}} ${{field}}"]`);
  const titles = () => [...tab.querySelectorAll('[data-panel="stages"] .title')];
  for (const value of values) {{
    const move = () => {{
      slider.value = value;
      slider.dispatchEvent(new Event("input", {{ bubbles: true }}));
    }};
    const shown = () => titles().some((each) => each.textContent.endsWith(`${{title}} ${{value}}`));
    times.push(await timed(move, shown, pause));
  }}
  return times;
}}"""
WALK = f"""async ([keys, pause]) => {{ {TIMED}
  // The steps of a speculative round have the same place, and differ in their tree.
  const slots = [...tab.querySelectorAll('[data-panel="place"], [data-panel="tree"]')];
  const place = () => slots.map((slot) => slot.dataset.digest).join();
  for (const key of keys) {{
    const before = place();
    const press = () => tab.dispatchEvent(new KeyboardEvent("keydown", {{ key, bubbles: true }}));
    const shown = () => place() !== before && !tab.querySelector('[data-source="earlier"]');
    times.push(await timed(press, shown, pause));
  }}
  return times;
}}"""


@contextmanager
def visiting(url):
    """Yields a function that opens the page afresh, on a slow network."""
    with sync_playwright() as playwright:
        browser = driver.launch(playwright)

        def fresh():
            for context in browser.contexts:
                context.close()
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            network = page.context.new_cdp_session(page)
            network.send("Network.enable")
            unlimited = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
            network.send("Network.emulateNetworkConditions", {**unlimited, "latency": LATENCY_MS})
            screen = driver.Screen(page, url)
            screen.wait_for_model()
            return screen

        yield fresh


def drag(screen, title, field, values=None, pause=30):
    return screen.page.evaluate(DRAG, [title, field, values or SLIDERS[title, field], pause])


def walk(screen, keys, pause=180):
    return screen.page.evaluate(WALK, [keys, pause])


def report(name, times, first=True):
    worst = statistics.quantiles(times, n=10)[-1]
    opening = f", the first {times[0]:.0f} ms" if first else ""
    print(f"{name}: median {statistics.median(times):.0f} ms, 90% under {worst:.0f} ms{opening}")


def open_lesson(screen, number, case=None):
    screen.tab("Learn")
    screen.find(".lesson-list button").nth(number - 1).click()
    screen.settle()
    screen.press("Just show me")
    if case:
        screen.press(case)


def sliders(url, _):
    """Each drag is the first on a page of its own."""
    with visiting(url) as fresh:
        for title, field in SLIDERS:
            for tab in ("Sample", "Constrain"):
                screen = fresh()
                screen.tab(tab)
                if title in ("Top-k", "Min-p"):
                    screen.add(title)
                report(f"{title}, {tab}", drag(screen, title, field))
            screen = fresh()
            open_lesson(screen, *([2] if title == "Temperature" else [3, f"Flat: {title.lower()}"]))
            report(f"{title}, a lesson", drag(screen, title, field))
        screen = fresh()
        report("Temperature, five moves a second", drag(screen, "Temperature", "value", pause=180))
        screen.add("Typical")
        report("Temperature before Typical", drag(screen, "Temperature", "value"))


def steps(url, _):
    """Five steps a second, through a run that has just been generated."""
    keys = ["ArrowRight"] * 20 + ["ArrowLeft"] * 10
    with visiting(url) as fresh:
        for tab in ("Sample", "Compare", "Beam", "Constrain", "Speculate", "Learn"):
            screen = fresh()
            if tab == "Learn":
                open_lesson(screen, 11)
            else:
                screen.tab(tab)
                screen.generate("Write a story about the sea.", 64)
            screen.page.keyboard.press("Home")
            screen.settle()
            last = int(re.findall(r" of (\d+)", screen.panel("place").inner_text())[0])
            short = (["ArrowRight"] * (last - 1) + ["ArrowLeft"] * (last - 1)) * len(keys)
            report(f"A step, {tab}", walk(screen, keys if last > 20 else short[: len(keys)]))
        screen = fresh()
        screen.generate("Write a story about the sea.", 64)
        screen.page.keyboard.press("Home")
        drag(screen, "Temperature", "value", [1.5])
        screen.settle()
        report("A step, Sample, under other settings", walk(screen, keys))


def memory(url, process):
    with visiting(url) as fresh:
        screen, app = fresh(), psutil.Process(process.pid)
        print(f"Memory with the model loaded: {app.memory_info().rss / 1e6:,.0f} MB")
        screen.generate("Why is the sky blue?", 64)
        print(f"While the page draws: {screen.panel('status').text_content()}")
        screen.add("Minimum length")
        screen.type("Minimum length n", 512)
        for number in range(6):
            screen.generate(f"Story {number}: " + "a long prompt " * 150, 512)
        print(f"Memory with every cache full: {app.memory_info().rss / 1e6:,.0f} MB")


def large_vocabulary():
    """The sliders never call the model, so a tiny one with 150,000 tokens serves."""
    with tempfile.TemporaryDirectory() as folder:
        tiny.build(vocab_size=LARGE).save_pretrained(folder)
        enlarged(Engine().spec().vocabulary.tokenizer).save_pretrained(folder)
        with driver.app_process("--model", folder) as (url, _), visiting(url) as fresh:
            screen = fresh()
            for tab in ("Sample", "Constrain"):
                screen.tab(tab)
                screen.generate("Why is the sky blue?", 16)
                report(f"150,000 tokens, {tab}", drag(screen, "Temperature", "value"))


if __name__ == "__main__":
    for part in sys.argv[1:] or ("sliders", "steps", "memory", "large"):
        if part == "large":
            large_vocabulary()
        else:
            with driver.app_process() as app:
                {"sliders": sliders, "steps": steps, "memory": memory}[part](*app)
