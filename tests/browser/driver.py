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
def app_process(*arguments, **environment):
    """`python app.py`, as a user starts it. Yields its address and its process."""
    port = free_port()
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
        expect(page.locator('[data-panel="stages"]').first).to_contain_text("the rest")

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
        self.page.wait_for_selector('.playground[aria-busy="false"]', timeout=120_000)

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

    def figure(self, name):
        return self.panel(name).evaluate("plot => plot.figure.data")

    def point(self, name, x, y):
        """Move the mouse to a place in a figure that is measured in pixels."""
        self.panel(name).scroll_into_view_if_needed()
        box = self.panel(name).bounding_box()
        self.page.mouse.move(box["x"] + x - 1, box["y"] + y)
        self.page.mouse.move(box["x"] + x, box["y"] + y)
        expect(self.panel(name).locator(".hovertext")).to_be_visible()

    def click_point(self, name, x, y):
        self.point(name, x, y)
        self.page.mouse.down()
        self.page.mouse.up()
        self.settle()
