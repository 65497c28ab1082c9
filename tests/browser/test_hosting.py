import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from gradio_client import Client
from gradio_client.exceptions import AppError
from playwright.sync_api import expect

from engine import LIMITS, Engine, Server
from playground.features.base import registry
from playground.runs import queue
from playground.server import jobs
from playground.server.app import serve
from playground.server.page import Page
from tests.browser import driver
from tests.browser.crowd import crowd
from tests.engine.models.mock_vllm import mock_vllm


def test_the_page_asks_no_other_host_and_listens_on_loopback(browser, site):
    page, asked = browser.new_page(), []
    page.on("request", lambda request: asked.append(request.url))
    screen = driver.Screen(page, site.url)
    screen.generate("Hi", 3)
    for tab in registry.features():
        screen.tab(tab.title)
    page.close()
    assert [url for url in asked if not url.startswith((site.url, "data:", "blob:"))] == []
    port, sockets = int(site.url.rpartition(":")[2]), psutil.Process().net_connections()
    assert {each.laddr.ip for each in sockets if each.laddr.port == port} == {"127.0.0.1"}


def test_a_waiting_visitor_sees_their_place_and_a_closed_tab_makes_room(visit, site, monkeypatch):
    first, second = visit(site.url), visit(site.url)
    second.wait_for_model()
    model, writing = site.engine.registry.model(site.host.models[0]), threading.Event()
    grow, passes = model.forward, []

    def slow(requests):
        writing.set()
        passes.append(time.sleep(0.5))
        return grow(requests)

    monkeypatch.setattr(model, "forward", slow)
    monkeypatch.setattr(LIMITS, "running_jobs", 1)
    monkeypatch.setattr(queue, "UNDER_WAY", 1)
    first.option("Length, in tokens", "200")
    second.option("Length, in tokens", "2")
    first.button("Generate").click()
    assert writing.wait(30)
    second.button("Generate").click()
    expect(second.find("header").get_by_text("you are number 1 in the queue")).to_be_visible()
    before = len(passes)
    first.page.close()
    second.settle()
    assert len(second.ids()) == 2
    assert len(passes) - before < 12


def test_a_client_that_never_reads_its_stream_gives_its_place_up(site, monkeypatch):
    model = site.engine.registry.model(site.host.models[0])
    grow, passes = model.forward, []

    def slow(requests):
        passes.append(time.sleep(0.1))
        return grow(requests)

    async def visit(visitor, number):
        if number == 0:
            visitor.state["recipe"].update(max_tokens=200, chain=[{"type": "min_tokens", "n": 200}])
            return await visitor.join("generate")
        while not passes:
            await asyncio.sleep(0.01)
        return await visitor.generate(number, 2), visitor.places

    monkeypatch.setattr(model, "forward", slow)
    monkeypatch.setattr(LIMITS, "running_jobs", 1)
    monkeypatch.setattr(queue, "UNDER_WAY", 1)
    monkeypatch.setattr(jobs, "UNREAD_SECONDS", 1)
    with ThreadPoolExecutor(1) as pool:  # Playwright has this thread's event loop
        _, reader = pool.submit(asyncio.run, crowd(site.url, 2, visit)).result()
    assert reader == (2, {"Waiting: you are number 1 in the queue"})
    assert len(passes) < 200


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"prompt": "a" * 200_001}, "over the limit"),
        ({"chain": [{"type": "top_k"}] * 33}, "over the limit"),
        ({"strategy": {"type": "beam", "beams": 17}}, "over the limit"),
        ({"strategy": {"type": "contrastive_decoding", "amateur": "/tmp"}}, "Unknown model"),
        (
            {"strategy": {"type": "speculative", "drafter": {"type": "medusa", "heads": "/tmp"}}},
            "Only the operator",
        ),
    ],
)
def test_the_limits_hold_on_the_endpoint(site, changes, said):
    client = Client(site.url, verbose=False, analytics_enabled=False)
    with pytest.raises(AppError, match=said):
        client.predict({"model": site.host.models[0], "prompt": "Hi", **changes}, api_name="/run")


def test_an_oversized_request_and_an_upload_are_refused(site):
    large = json.dumps({"data": ["a" * 2 * LIMITS.file_bytes]})
    kind = {"Content-Type": "application/json"}
    api = f"{site.url}/gradio_api"
    assert httpx.post(f"{api}/queue/join", content=large, headers=kind).status_code == 413
    assert httpx.post(f"{site.url}/playground/file", content=large).status_code == 413
    assert httpx.post(f"{site.url}/playground/view", content="{").status_code == 400
    assert httpx.post(f"{api}/upload", files={"files": ("a", b"text")}).status_code == 413


def test_a_servers_unknown_tail_is_drawn(visit, tiny_model):
    with mock_vllm() as vllm:
        engine = Engine(servers=[Server(model=tiny_model, url=vllm.url, name="big")], models=[])
        port = driver.free_port()
        blocks = serve(Page(engine, ["big"]), server_port=port, prevent_thread_lock=True)
        try:
            screen = visit(f"http://127.0.0.1:{port}")
            screen.generate("The cat", 3)
            expect(screen.panel("stages")).to_contain_text("unknown")
            expect(screen.panel("stages")).to_contain_text("≈")
            screen.page.close()
        finally:
            blocks.close()
