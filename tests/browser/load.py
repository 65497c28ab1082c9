"""A class on the real app, over loopback: `python -m tests.browser.load [sharing] [class]`.

A visitor here makes the page's own calls: a job, and a redraw whenever its text has grown.
"""

import asyncio
import json
import random
import secrets
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
from gradio_client.utils import apply_diff
from playwright.sync_api import sync_playwright

from engine import Engine
from tests.browser import benchmark, driver

TOPICS = ["the sea", "a dog", "rain", "a train", "music", "bread", "a garden", "the moon"]
LENGTH, CLASS, SECONDS = 64, 20, 300


class Visitor:
    def __init__(self, client, config):
        self.client, self.session = client, secrets.token_hex(8)
        self.page = next(each for each in config["components"] if each["type"] == "html")
        self.job = next(each["id"] for each in config["dependencies"] if each["api_name"] == "job")
        opening = self.page["props"]["props"]["opening"]
        self.state = {"tab": "sample", "recipe": {**opening["recipe"]}}
        self.state["ui"], self.shown = {**opening["tabs"]["sample"]}, {}

    async def call(self, name, **given):
        asked = {"component_id": self.page["id"], "fn_name": name, "session_hash": self.session}
        reply = await self.client.post("component_server/", json={**asked, "data": given})
        return reply.raise_for_status().json()

    async def redraw(self, slow=False):
        for part in (False, True)[: 1 + slow]:
            reply = await self.call("view", **self.state, shown=self.shown, slow=part)
            assert reply["problems"] == [], reply["problems"]
            self.shown.update({name: panel["digest"] for name, panel in reply["panels"].items()})

    async def reports(self):
        event = {**self.state, "name": "generate", "id": secrets.token_hex(8)}
        asked = {"data": [], "event_data": event, "fn_index": self.job}
        joined = await self.client.post("queue/join", json={**asked, "session_hash": self.session})
        joined.raise_for_status()
        report = None
        async with self.client.stream("GET", f"queue/data?session_hash={self.session}") as events:
            async for line in events.aiter_lines():
                message = json.loads(line[5:] or "{}")
                if message.get("msg") == "process_generating":
                    (data,) = message["output"]["data"]
                    yield (report := data if report is None else apply_diff(report, data))

    async def generate(self, seed):
        """The number of tokens written."""
        prompt = f"Story {seed}: write about {TOPICS[seed % len(TOPICS)]}."
        self.state["recipe"].update(prompt=prompt, seed=seed, max_tokens=LENGTH)
        tokens, drawing = 0, asyncio.create_task(asyncio.sleep(0))
        async for report in self.reports():
            self.state["ui"].update(report["changes"])
            if report["tokens"] > tokens and drawing.done():
                drawing.result()
                drawing = asyncio.create_task(self.redraw(slow=not report["done"]))
            tokens = report["tokens"]
        assert (report["done"], report["problems"]) == (True, []), report
        await drawing
        return tokens

    async def text(self):
        return json.loads((await self.call("export", **self.state, kind="trace"))["text"])["text"]


async def crowd(url, count, visit):
    """What `visit(visitor, number)` returns, for `count` visitors at once."""
    limits, api = httpx.Limits(max_connections=None), f"{url}/gradio_api/"
    async with httpx.AsyncClient(base_url=api, timeout=120, limits=limits) as client:
        config = (await client.get(f"{url}/config")).json()
        return await asyncio.gather(*(visit(Visitor(client, config), n) for n in range(count)))


def sharing(url, _):
    """One visitor and eight take turns, five times over, on prompts that no cache holds."""
    seeds = iter(range(10_000))

    def rate(count):
        async def visit(visitor, _):
            start = time.perf_counter()
            return await visitor.generate(next(seeds)), start, time.perf_counter()

        tokens, starts, ends = zip(*asyncio.run(crowd(url, count, visit)), strict=True)
        return sum(tokens) / (max(ends) - min(starts))

    rate(1)
    one, eight = zip(*((rate(1), rate(8)) for _ in range(5)), strict=True)
    ratios = sorted(many / alone for alone, many in zip(one, eight, strict=True))
    print(
        f"Tokens a second: {statistics.median(one):.0f} for one, {statistics.median(eight):.0f} "
        f"for eight; {ratios[2]:.2f} times ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )


def whole_class(url, process):
    """Each visitor generates, reads for up to 10 s, and generates again; one more drags."""
    recipes, texts, failures, memory, drags = {}, {}, [], {}, []

    async def visit(visitor, number):
        luck = random.Random(number)
        while time.monotonic() < start + SECONDS:
            await asyncio.sleep(luck.uniform(0, 10))
            try:
                await visitor.generate(seed := luck.randrange(40))
                await visitor.redraw(slow=True)
                recipes[seed] = {**visitor.state["recipe"]}
                texts.setdefault(seed, []).append(await visitor.text())
            except (AssertionError, httpx.HTTPError) as error:
                failures.append(repr(error))

    with sync_playwright() as playwright, ThreadPoolExecutor(1) as pool:
        page = driver.launch(playwright).new_page(viewport={"width": 1440, "height": 900})
        screen = driver.Screen(page, url)
        screen.wait_for_model()
        start = time.monotonic()
        visiting = pool.submit(asyncio.run, crowd(url, CLASS, visit))
        while (minute := int((time.monotonic() - start) / 60)) < SECONDS / 60:
            time.sleep(10)
            drags += benchmark.slider_times(screen, "Temperature", "value", [0.5, 0.7, 0.9, 1.1])
            memory[minute] = max(
                memory.get(minute, 0), psutil.Process(process.pid).memory_info()[0]
            )
        visiting.result()
    engine = Engine()
    alone = {seed: engine.run(recipe).text for seed, recipe in recipes.items()}
    mixed = sum(text != alone[seed] for seed, own in texts.items() for text in own)
    print(f"{sum(map(len, texts.values()))} runs: {len(failures)} failed, {mixed} not as alone")
    print("Most memory in each minute, MB:", *(f"{size / 1e6:,.0f}" for size in memory.values()))
    benchmark.report(f"Slider, {len(drags)} moves", drags)
    print(*set(failures), sep="\n")


if __name__ == "__main__":
    with driver.app_process() as app:
        for part in sys.argv[1:] or ("sharing", "class"):
            {"sharing": sharing, "class": whole_class}[part](*app)
