import os

import pytest
from playwright.sync_api import Error, sync_playwright

from engine import Engine
from playground.server.app import serve
from playground.server.page import Page
from tests.browser import driver


@pytest.fixture(scope="module")
def browser():
    """Playwright holds this thread's event loop, which tests in other files need."""
    with sync_playwright() as playwright:
        try:
            chromium = driver.launch(playwright)
        except Error:
            reason = "Chromium was not found: put it on PATH, or name it in CHROMIUM"
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
        yield chromium
        chromium.close()


@pytest.fixture(scope="session")
def site(tiny_model, tiny_heads):
    """The page on a tiny model, and a second model that cannot load."""
    models = [tiny_model, f"{tiny_model}/missing/model"]
    page = Page(Engine("cpu", models=models, heads=[tiny_heads]), models)
    port = driver.free_port()
    blocks = serve(page, server_port=port, prevent_thread_lock=True, quiet=True)
    page.url = f"http://127.0.0.1:{port}"
    yield page
    blocks.close()


@pytest.fixture
def visit(browser):
    screens = []

    def open_page(url, width=1440, height=900, **options):
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        screens.append(driver.Screen(page, url))
        return screens[-1]

    yield open_page
    errors = [error for screen in screens for error in screen.errors]
    for screen in screens:
        screen.page.close()
    assert errors == []


@pytest.fixture
def screen(visit, site):
    opened = visit(site.url)
    opened.wait_for_model()
    return opened


@pytest.fixture(autouse=True)
def _no_timed_trees(free_nodes):
    pass
