"""A class on the real app, over loopback: `python -m tests.browser.load [PART ...]`.

The parts are dragging, sharing and class. A visitor here makes the page's own calls.
"""

import asyncio
import copy
import json
import random
import secrets
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack

import httpx
import psutil
from gradio_client.utils import apply_diff

from engine import Engine
from tests.browser import benchmark, driver

TOPICS = ["the sea", "a dog", "rain", "a train", "music", "bread", "a garden", "the moon"]
LENGTH, CLASS, SECONDS = 64, 20, 300
DRAGGERS, DRAG_SECONDS = 100, 30
OWN_TOKENS = 12  # so that the logits of 100 runs fit in the server's cache


def prompt_of(seed):
    return f"Story {seed}: write about {TOPICS[seed % len(TOPICS)]}."


class Visitor:
    def __init__(self, client, config):
        self.client, self.session = client, secrets.token_hex(8)
        page = next(each for each in config["components"] if each["type"] == "html")
        self.job = next(each["id"] for each in config["dependencies"] if each["api_name"] == "job")
        work = page["props"]["props"]["boot"]["work"]
        self.state = {"tab": "sample", "recipe": {**work["recipe"]}}
        self.state["ui"], self.shown = {**work["tabs"]["sample"]}, None

    async def call(self, name, **given):
        return (await self.client.post(f"playground/{name}", json=given)).raise_for_status().json()

    async def redraw(self, at_rest=False):
        digests = {}
        for part in (False, True)[: 1 + at_rest]:
            reply = await self.call("view", **self.state, shown=self.shown, at_rest=part)
            assert reply["problems"] == [], reply["problems"]
            digests |= {name: panel["digest"] for name, panel in reply["panels"].items()}
        self.shown = (self.shown or {}) | digests

    async def reports(self):
        event = {**self.state, "name": "generate", "id": secrets.token_hex(8)}
        asked = {"data": [], "event_data": event, "fn_index": self.job}
        session = {"session_hash": self.session}
        (await self.client.post("gradio_api/queue/join", json=asked | session)).raise_for_status()
        report = None
        async with self.client.stream("GET", "gradio_api/queue/data", params=session) as events:
            async for line in events.aiter_lines():
                message = json.loads(line[5:] or "{}")
                if message.get("msg") == "process_generating":
                    (data,) = message["output"]["data"]
                    yield (report := data if report is None else apply_diff(report, data))

    async def generate(self, seed, length=LENGTH):
        """The number of tokens written. It redraws whenever its text has grown."""
        self.state["recipe"].update(prompt=prompt_of(seed), seed=seed, max_tokens=length)
        tokens, drawing = 0, asyncio.create_task(asyncio.sleep(0))
        async for report in self.reports():
            self.state["ui"].update({at[3:]: to for at, to in report["changes"].items()})
            if report["steps"] > tokens and drawing.done():
                drawing.result()
                drawing = asyncio.create_task(self.redraw(at_rest=not report["done"]))
            tokens = report["steps"]
        assert (report["done"], report["problems"]) == (True, []), report
        await drawing
        return tokens

    async def text(self):
        return json.loads((await self.call("export", **self.state, kind="trace"))["text"])["text"]


async def crowd(url, count, visit):
    """What `visit(visitor, number)` returns, for `count` visitors at once."""
    config = httpx.get(f"{url}/config").json()
    async with AsyncExitStack() as stack:
        limits = httpx.Limits(keepalive_expiry=2)  # before the server closes an idle connection
        options = {"base_url": url, "timeout": 300, "verify": False, "limits": limits}
        clients = [httpx.AsyncClient(**options) for _ in range(count)]
        visitors = [Visitor(await stack.enter_async_context(each), config) for each in clients]
        return await asyncio.gather(*(visit(each, n) for n, each in enumerate(visitors)))


def recorded_calls(screen, pause):
    """Chromium's calls as (seconds, route, request), while it drags and steps five times a second.

    After every five moves or steps it rests for `pause` seconds.
    """
    screen.page.keyboard.press("Home")
    screen.settle()
    calls, start, chance = [], time.time(), random.Random(0)
    screen.page.on("requestfinished", lambda request: calls.append(request))
    last, at = int(screen.panel("place").text_content().split()[-1]) - 1, 0
    while time.time() < start + DRAG_SECONDS:
        values = [value / 100 for value in chance.sample(range(30, 180), 5)]
        benchmark.drag(screen, "Temperature", "value", values, pause=170)
        screen.page.wait_for_timeout(1000 * pause)
        onward = [(at + n) // last % 2 == 0 for n in range(5)]  # it turns round at each end
        benchmark.walk(screen, ["ArrowRight" if each else "ArrowLeft" for each in onward], 170)
        screen.page.wait_for_timeout(1000 * pause)
        at += 5
    screen.settle()
    return [
        (each.timing["startTime"] / 1000 - start, each.url.split("/")[-1], each.post_data_json)
        for each in calls
        if "/playground/" in each.url
    ]


def dragging(url, _):
    """Each of 100 visitors repeats a real browser's calls, at the times that it made them."""
    for own_runs, pause in [(False, 0), (False, 0.5), (True, 0), (True, 0.5)]:
        with benchmark.visiting(url) as fresh:
            screen = fresh()
            if own_runs:
                screen.generate(prompt_of(0), OWN_TOKENS)
            calls = recorded_calls(screen, pause)
        times = replayed(url, calls, own_runs)
        what = "a run of their own" if own_runs else "the opening run"
        name = f"On {what}, resting {pause} s, {len(calls) / DRAG_SECONDS:.1f} calls a second each"
        benchmark.report(name, [ms for each in times.values() for ms in each], first=False)
        for route, each in times.items():
            benchmark.report(f"    {route}, {len(each)} calls", each, first=False)


def replayed(url, calls, own_runs):
    """The milliseconds that each call took, by its route."""
    times, writing, ready = {}, asyncio.Semaphore(8), asyncio.Barrier(DRAGGERS)

    async def visit(visitor, number):
        async def call(due, route, request):
            await asyncio.sleep(due - time.monotonic())
            kind = f"{route} at rest" if request.get("at_rest") else route
            if route == "view" and kind in waiting:  # the page has one of each kind under way
                return
            waiting.add(kind)
            reply = await visitor.client.post(f"playground/{route}", json=request)
            waiting.discard(kind)
            times.setdefault(kind, []).append(1000 * (time.monotonic() - due))
            assert reply.status_code == 200, (route, reply)
            assert route == "basis" or not any(map(reply.json().get, ("problems", "missing")))

        own, waiting = copy.deepcopy(calls), set()
        if own_runs:
            async with writing:
                await visitor.generate(number, OWN_TOKENS)
            for _, _, request in own:
                request["recipe"].update(prompt=prompt_of(number), seed=number)
                request["ui"].update({n: visitor.state["ui"][n] for n in ("run", "branches")})
        await ready.wait()
        # Each begins at another point of the recording, and goes round once.
        start, offset = time.monotonic(), number * DRAG_SECONDS / DRAGGERS
        await asyncio.gather(
            *(call(start + (at + offset) % DRAG_SECONDS, *rest) for at, *rest in own)
        )

    asyncio.run(crowd(url, DRAGGERS, visit))
    return times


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
        chance = random.Random(number)
        while time.monotonic() < start + SECONDS:
            await asyncio.sleep(chance.uniform(0, 10))
            try:
                await visitor.generate(seed := chance.randrange(40))
                await visitor.redraw(at_rest=True)
                recipes[seed] = {**visitor.state["recipe"]}
                texts.setdefault(seed, []).append(await visitor.text())
            except (AssertionError, httpx.HTTPError) as error:
                failures.append(repr(error))

    with benchmark.visiting(url) as fresh, ThreadPoolExecutor(1) as pool:
        screen = fresh()
        start = time.monotonic()
        visiting = pool.submit(asyncio.run, crowd(url, CLASS, visit))
        while (minute := int((time.monotonic() - start) / 60)) < SECONDS / 60:
            time.sleep(10)
            drags += benchmark.drag(screen, "Temperature", "value", [0.5, 0.7, 0.9, 1.1])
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
    for part in sys.argv[1:] or ("dragging", "sharing", "class"):
        with driver.app_process() as app:
            {"dragging": dragging, "sharing": sharing, "class": whole_class}[part](*app)
