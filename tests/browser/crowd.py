"""Visitors for the load benchmark. Each makes the page's own calls, over HTTP, from one address."""

import asyncio
import copy
import json
import secrets
from contextlib import AsyncExitStack

import httpx
from gradio_client.utils import apply_diff

TOPICS = ["the sea", "a dog", "rain", "a train", "music", "bread", "a garden", "the moon"]
REST_SECONDS = 0.3  # as in assets/js/views.js


def prompt_of(seed):
    return f"Story {seed}: write about {TOPICS[seed % len(TOPICS)]}."


class Refused(AssertionError):
    pass


class Visitor:
    def __init__(self, client, config):
        self.client, self.session = client, secrets.token_hex(8)
        page = next(each for each in config["components"] if each["type"] == "html")
        self.job = next(each["id"] for each in config["dependencies"] if each["api_name"] == "job")
        self.work = copy.deepcopy(page["props"]["props"]["boot"]["work"])
        self.shown, self.facts, self.kept = None, {}, {}
        self.job_id, self.report, self.places = None, None, set()

    @property
    def state(self):
        tab = self.work["tab"]
        return {"tab": tab, "recipe": self.work["recipe"], "ui": self.work["tabs"][tab]}

    def set(self, values):
        for path, value in values.items():
            *way, last = path.split(".")
            holder = {**self.work, "ui": self.state["ui"]} if way else self.work
            for step in way:
                holder = holder[step]
            holder[last] = value

    async def post(self, name, given):
        return (await self.client.post(f"playground/{name}", json=given)).raise_for_status()

    async def call(self, name, **given):
        return (await self.post(name, given)).json()

    async def view(self, at_rest=False):
        reply = await self.call("view", **self.state, shown=self.known, at_rest=at_rest)
        assert reply["problems"] == [], reply["problems"]
        self.shown = (self.shown or {}) | {n: each["digest"] for n, each in reply["panels"].items()}
        self.facts |= reply["facts"]
        return reply

    @property
    def known(self):
        """None asks for every panel, until both the quick and the slow ones have been drawn."""
        return self.shown if self.shown and "change" in self.facts else None

    async def redraw(self, at_rest=False):
        for part in (False, True)[: 1 + at_rest]:
            await self.view(part)

    async def settle(self):
        """What the page fetches once nothing moves: slow panels, logits and the steps around."""
        await self.post("basis", self.state)
        await asyncio.sleep(REST_SECONDS)
        await self.view(at_rest=True)
        cursors = list(range(min(self.facts["count"], self.facts["reach"])))
        while cursors:
            reply = await self.call("steps", **self.state, shown=self.shown, cursors=cursors)
            cursors = [at for at in cursors if reply["steps"] and str(at) not in reply["steps"]]

    async def open(self):
        """All but the static files."""
        (await self.client.get("/")).raise_for_status()
        await self.view()
        await self.run("load")

    async def follow(self, link):
        reply = (await self.post("link", link)).json()
        self.kept |= reply["kept"]
        for action in reply["actions"]:
            self.set(action.get("values", {}))
        assert (await self.view())["missing"]
        return await self.run("restore")

    async def join(self, name):
        self.job_id, self.report = secrets.token_hex(8), None
        event = {**self.state, "name": name, "id": self.job_id, "saved": self.kept}
        asked = {"data": [], "event_data": event, "fn_index": self.job}
        reply = await self.client.post(
            "gradio_api/queue/join", json=asked | {"session_hash": self.session}
        )
        if reply.is_error:
            raise Refused(reply.text)

    async def reports(self, name):
        await self.join(name)
        session = {"session_hash": self.session}
        async with self.client.stream("GET", "gradio_api/queue/data", params=session) as events:
            async for line in events.aiter_lines():
                message = json.loads(line[5:] or "{}")
                if message.get("msg") == "process_generating":
                    (data,) = message["output"]["data"]
                    self.report = data if self.report is None else apply_diff(self.report, data)
                    yield self.report

    async def run(self, name):
        """A job's number of steps, once its result is drawn. It redraws as its text grows."""
        steps, drawing, resting = 0, None, None

        async def rest():
            await asyncio.sleep(REST_SECONDS)
            await asyncio.shield(self.view(at_rest=True))

        async for report in self.reports(name):
            self.set(report["changes"])
            self.kept |= report["kept"]
            if "in the queue" in report["message"]:
                self.places.add(report["message"])
            grew, steps = report["steps"] > steps and report["changes"], report["steps"]
            if grew and not report["done"] and (drawing is None or drawing.done()):
                if resting:
                    resting.cancel()
                    drawing.result()
                drawing, resting = asyncio.create_task(self.view()), asyncio.create_task(rest())
        if resting:
            resting.cancel()
            await drawing
        if report["problems"] or not report["done"]:
            raise Refused(report["problems"])
        await self.view()
        return steps

    def type(self, seed, length):
        self.state["recipe"].update(prompt=prompt_of(seed), seed=seed, max_tokens=length)

    async def generate(self, seed, length):
        self.type(seed, length)
        return await self.run("generate")

    async def stop(self):
        await self.post("stop", self.job_id)

    async def trace(self):
        return json.loads((await self.call("export", **self.state, kind="trace"))["text"])


async def crowd(url, count, visit):
    """What `visit(visitor, number)` returns, for `count` visitors at once."""
    config = httpx.get(f"{url}/config").json()
    async with AsyncExitStack() as stack:
        limits = httpx.Limits(keepalive_expiry=2)  # before the server closes an idle connection
        options = {"base_url": url, "timeout": 300, "verify": False, "limits": limits}
        clients = [httpx.AsyncClient(**options) for _ in range(count)]
        visitors = [Visitor(await stack.enter_async_context(each), config) for each in clients]
        return await asyncio.gather(*(visit(each, n) for n, each in enumerate(visitors)))
