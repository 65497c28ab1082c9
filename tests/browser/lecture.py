"""The load benchmark's class of 100, and its newcomer. Each is timed against a lone visitor.

A time runs from the press of Generate until the finished text is drawn.
"""

import asyncio
import itertools
import random
import statistics
import threading
import time
from contextlib import contextmanager

import psutil

from playground.sharing.links import Link
from tests.browser.crowd import Refused, crowd

A_SPACE = {"SPACE_ID": "local/benchmark"}  # it brings a Space's limits
CLASS, TOKENS = 100, 32
HEAVY, NEWCOMER_TOKENS, NEWCOMERS, WARM_SECONDS = 8, 16, 5, 30
NUMBERS = itertools.count(1000)  # for prompts and seeds that no cache holds
LONG = [{"type": "min_tokens", "n": 512}]
SMC = {"type": "smc", "particles": 256}


@contextmanager
def peak_memory(process):
    """Prints the most that the app and its children held at one time."""
    app, sizes, over = psutil.Process(process.pid), [], threading.Event()

    def held(each):
        try:
            return each.memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def watch():
        while not over.wait(0.1):
            sizes.append(sum(map(held, [app, *app.children()])))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
    print(f"Peak memory: {max(sizes) / 1e9:.2f} GB")


def timed(url, count, length, seed=None, link=None, opened=True):
    """The seconds until all `count` visitors have their text, and the texts; None if refused.

    Each follows `link`, or generates from the prompt for `seed`, or else from one of their own.
    """
    ready, done, starts, ends = asyncio.Barrier(count), asyncio.Barrier(count), [], []

    async def visit(visitor, _):
        visitor.type(seed or next(NUMBERS), length)
        if opened:
            await visitor.open()
            await visitor.view(at_rest=True)
        await ready.wait()
        starts.append(time.perf_counter())
        try:
            if not opened:
                await visitor.open()
            await (visitor.follow(link) if link else visitor.run("generate"))
        except Refused:
            await done.wait()
            return None
        ends.append(time.perf_counter())
        await visitor.settle()  # as the page does, while the others are still at work
        await done.wait()
        return (await visitor.trace())["text"]

    texts = asyncio.run(crowd(url, count, visit))
    return max(ends) - min(starts), texts


def lone_seconds(url, length):
    timed(url, 1, length)  # it loads the model
    return statistics.median(timed(url, 1, length)[0] for _ in range(5))


def lecture(url, process):
    with peak_memory(process):
        lone = lone_seconds(url, TOKENS)
        print(f"A lone run of {TOKENS} tokens: {lone:.2f} s")

        def row(name, **how):
            seconds, texts = timed(url, CLASS, TOKENS, **how)
            print(
                f"{name}: {seconds:.1f} s, {seconds / lone:.1f} times; "
                f"{texts.count(None)} refused; {len({*texts} - {None})} different texts"
            )

        row("Open the page, then one recipe", seed=next(NUMBERS), opened=False)
        row("One recipe", seed=next(NUMBERS))
        row("One link", link=a_link(url))
        row("A prompt each")


def a_link(url):
    """To a run that the server has not made."""

    async def visit(visitor, _):
        await visitor.generate(next(NUMBERS), TOKENS)
        return (await visitor.call("export", **visitor.state, kind="link"))["link"]

    link = Link.decoded(asyncio.run(crowd(url, 1, visit))[0])
    recipes = [recipe.replace(prompt=f"Link {next(NUMBERS)}: a story.") for recipe in link.recipes]
    return link.model_copy(update={"recipes": tuple(recipes)}).encoded()


def beams(visitor):
    visitor.work["tab"] = "beam"
    visitor.state["ui"]["strategy"]["beams"] = 16
    return "generate"


def particles(visitor):
    visitor.work["tab"] = "constrain"
    visitor.state["ui"].update(strategy=SMC)
    visitor.state["ui"]["form"].update(type="regex", pattern="[^~]*")
    return "generate"


def lanes(visitor):
    visitor.work["tab"] = "compare"
    lane = {"strategy": {"type": "beam", "beams": 16}, "chain": LONG}
    visitor.state["ui"].update(lanes=[lane] * 6)
    return "generate"


def sweep(visitor):
    lanes(visitor)
    visitor.state["ui"].update(prompts=[f"Say {number} things." for number in range(39)], seeds=1)
    return "sweep"


def mixed(visitor, kinds=itertools.cycle([beams, particles, lanes, sweep])):  # noqa: B008
    return next(kinds)(visitor)


def newcomer(url, process, kinds=(beams, particles, sweep, mixed)):
    """Eight visitors run jobs of 512 tokens. Five newcomers arrive, one after another."""
    with peak_memory(process):
        lone = lone_seconds(url, NEWCOMER_TOKENS)
        print(f"A lone run of {NEWCOMER_TOKENS} tokens: {lone:.2f} s")
        for kind in kinds:
            times = sorted(seconds / lone for seconds in beside(url, kind))
            print(
                f"Beside eight with {kind.__name__}: median {statistics.median(times):.1f} times "
                f"({times[0]:.1f} to {times[-1]:.1f})"
            )


def beside(url, kind):
    times, over, alone = [], asyncio.Event(), asyncio.Lock()

    async def heavy(visitor):
        await visitor.open()
        number = next(NUMBERS)
        visitor.state["recipe"].update(
            prompt=f"Story {number}: write a long one.", seed=number, max_tokens=512, chain=LONG
        )
        name, visitor.shown = kind(visitor), None
        running = asyncio.create_task(visitor.run(name))
        await over.wait()
        assert not running.done(), running.result()
        await visitor.stop()
        await running

    async def arrive(visitor):
        await asyncio.sleep(WARM_SECONDS)
        async with alone:
            visitor.type(next(NUMBERS), NEWCOMER_TOKENS)
            await visitor.open()
            await visitor.view(at_rest=True)
            await asyncio.sleep(random.Random(len(times)).uniform(1, 4))
            start = time.perf_counter()
            await visitor.run("generate")
            times.append(time.perf_counter() - start)
        if len(times) == NEWCOMERS:
            over.set()

    asyncio.run(crowd(url, HEAVY + NEWCOMERS, lambda v, n: heavy(v) if n < HEAVY else arrive(v)))
    return times
