"""A class on the real app, over loopback: `python -m tests.browser.load [PART ...]`.

The parts are dragging, sharing, class, lecture and newcomer. The app has a Space's limits.
"""

import asyncio
import copy
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil

from engine import Engine
from tests.browser import benchmark, driver, lecture
from tests.browser.crowd import crowd, prompt_of

LENGTH, CLASS, SECONDS = 64, 20, 300
DRAGGERS, DRAG_SECONDS = 100, 30
OWN_TOKENS = 12  # so that the logits of 100 runs fit in the server's cache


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
            return await visitor.generate(next(seeds), LENGTH), start, time.perf_counter()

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
                await visitor.generate(seed := chance.randrange(40), LENGTH)
                await visitor.redraw(at_rest=True)
                recipes[seed] = {**visitor.state["recipe"]}
                texts.setdefault(seed, []).append((await visitor.trace())["text"])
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


PARTS = {
    "dragging": dragging,
    "sharing": sharing,
    "class": whole_class,
    "lecture": lecture.lecture,
    "newcomer": lecture.newcomer,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with driver.app_process(**lecture.A_SPACE) as app:
            PARTS[part](*app)
