"""Starting Chromium and the app, and the few things that a person does on the page."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
expect.set_options(timeout=20_000)


def chromium_path():
    names = [os.environ.get("CHROMIUM", ""), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, names)), None)


def launch(playwright):
    flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    return playwright.chromium.launch(executable_path=chromium_path(), args=flags)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def app_process(*arguments, port=None, **environment):
    """`python app.py`, as a user starts it. Yields its address and its process."""
    port = port or free_port()
    env = {**os.environ, "GRADIO_SERVER_PORT": str(port), **environment}
    command = [sys.executable, "app.py", *arguments]
    process = subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.DEVNULL)
    try:
        for _ in range(600):
            assert process.poll() is None, "the app exited"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}", process
    finally:
        process.kill()
        process.wait()


class Screen:
    def __init__(self, page, url):
        self.page = page
        self.errors = []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda m: m.type == "error" and self.errors.append(m.text))
        page.goto(url)
        self.wait_for_picture()

    def wait_for_picture(self):
        expect(self.find(".plot > *, [data-panel=question] h2").first).to_be_attached()

    def reload(self):
        earlier = len(self.errors)
        self.page.reload(wait_until="commit")
        # Gradio logs these when a page is left while a job's stream is open.
        cut_off = ("AbortError", "Connection errored out")
        self.errors[earlier:] = [
            e for e in self.errors[earlier:] if not any(c in e for c in cut_off)
        ]
        self.wait_for_picture()
        self.settle()

    def find(self, selector):
        return self.page.locator(f":is({selector}):not(.tab[hidden] *)")

    def panel(self, name):
        return self.find(f'[data-panel="{name}"]')

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def labelled(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    @property
    def tokens(self):
        return self.find(".tok")

    @property
    def problems(self):
        return self.find(".problem:not(:empty)")

    def wait_for_model(self):
        expect(self.panel("status")).to_contain_text("path", timeout=300_000)
        self.settle()

    def settle(self):
        """Wait until no job runs and every answer is drawn."""
        # It looks at every frame, where waiting for a selector looks twice a second.
        idle = "document.querySelector('.playground:not(.prefetching)')?.ariaBusy === 'false'"
        self.page.wait_for_function(idle, timeout=120_000)

    def press(self, name):
        self.button(name).click()
        self.settle()

    def tab(self, title):
        self.page.get_by_role("tab", name=title).click()
        self.settle()

    def generate(self, prompt, length=None):
        self.labelled("Prompt").fill(prompt)
        if length:
            self.option("Length, in tokens", str(length))
        self.press("Generate")

    def option(self, label, value):
        self.button("Options").click()
        self.page.get_by_label(label).fill(value)
        self.button("Options").click()

    def add(self, sampler):
        self.find(".adder summary").click()
        self.button(sampler).click()
        self.settle()

    def strategy(self, title):
        self.find("summary").filter(has_text="More strategies").click()
        self.press(title)

    def example(self, title):
        self.find(".bar .examples summary").click()
        self.press(title)

    def type(self, label, value):
        self.labelled(f"{label}, typed").fill(str(value))
        self.settle()

    def export(self, entry):
        """The text of a file from the Export menu."""
        self.find(".export summary").click()
        with self.page.expect_download() as saved:
            self.button(entry).click()
        return saved.value.path().read_text("utf-8-sig")

    def ids(self):
        titles = self.tokens.evaluate_all("all => all.map(token => token.title)")
        return [int(title.split("\nid ")[1].split()[0]) for title in titles if title]

    def chart(self, name):
        """The traces that Plotly shows."""
        return self.panel(name).evaluate("slot => slot.firstChild.data")

    def headings(self, name="stages"):
        """Those of a distribution's columns."""
        return [
            text.removeprefix("→ ")
            for text in self.panel(name).locator(".title").all_text_contents()
        ]

    def item(self, name, number):
        return self.panel(name).locator(".item").nth(number)

    def save_figure(self, name, kind):
        with self.page.expect_download() as image:
            self.find(f'.figure:has([data-panel="{name}"])').get_by_text(kind, exact=True).click()
        return image.value.path().read_bytes()

    def copied(self, entry=None):
        """The address from Copy link, or from an entry of the Export menu."""
        self.page.evaluate(
            "navigator.clipboard.writeText = async (text) => { window.copied = text }"
        )
        self.page.evaluate("window.copied = null")
        if entry:
            self.find(".export summary").click()
        self.button(entry or "Copy link").click()
        return self.page.wait_for_function("window.copied").json_value()

    def in_view(self, locator):
        box, size = locator.bounding_box(), self.page.viewport_size
        return box["y"] >= -1 and box["y"] + box["height"] <= size["height"] + 1
