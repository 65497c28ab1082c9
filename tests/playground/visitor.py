"""The browser's side of the protocol, without a browser."""

import asyncio
import copy
import gzip
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import plotly.graph_objects as go

from playground.server.jobs import Caller


def reports(page, request, caller=None):
    """A job's reports, from the runner that the server uses. Closing this stops the job."""
    loop, running = asyncio.new_event_loop(), page.job(request, caller)
    try:
        while report := loop.run_until_complete(anext(running, None)):
            yield report
    finally:
        loop.run_until_complete(running.aclose())
        loop.close()


class Elements(HTMLParser):
    """Each start tag's attributes, with the text that follows it up to its end tag."""

    def __init__(self, html):
        super().__init__()
        self.found, self._open = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.found.append({**dict(attributes), "tag": tag, "text": ""})
        if tag not in ("input", "br", "wbr"):
            self._open.append(self.found[-1])

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for element in self._open:
            element["text"] += data


def text_of(html):
    return Elements(f"<p>{html}</p>").found[0]["text"]


def svg_of(html):
    return ElementTree.fromstring(html)


class Visitor:
    def __init__(self, page, tab="sample"):
        self.page, self.kept, self.caller = page, {}, Caller()
        self.work = {**page.boot()["work"], "tab": tab, "pasting": False}
        self.recipe = self.work["recipe"]

    @property
    def tab(self):
        return self.work["tab"]

    @property
    def ui(self):
        return self.work["tabs"][self.tab]

    @property
    def state(self):
        return json.loads(json.dumps({"tab": self.tab, "recipe": self.recipe, "ui": self.ui}))

    @property
    def runs(self):
        return self.page.scene_of(self.state).runs

    @property
    def trace(self):
        return self.runs[0].trace

    def view(self, **options):
        return self.page.view({**self.state, **options})

    def drawn(self, **options):
        """Every panel, as HTML or as data, once it is known that nothing went wrong."""
        replies = [self.view(at_rest=at_rest, **options) for at_rest in (False, True)]
        assert [(each["problems"], each["missing"]) for each in replies] == [([], ())] * 2
        return {name: content(p) for each in replies for name, p in each["panels"].items()}

    def panel(self, name):
        reply = self.view(shown={name: ""})["panels"] or self.view(at_rest=True)["panels"]
        return content(reply[name])

    def start(self, name, id="job", **arguments):
        """The job's reports. Each is applied to the state, as the browser does."""
        request = {**self.state, "id": id, "name": name, "saved": self.kept, **arguments}
        running = reports(self.page, request, self.caller)
        try:
            for report in running:
                self.kept.update(report["kept"])
                self.act([{"do": "Set", "values": report["changes"]}])
                yield report
        finally:
            running.close()

    def job(self, name, **arguments):
        """Run a job to its end, and return its problems."""
        return list(self.start(name, **arguments))[-1]["problems"]

    def act(self, actions):
        for action in copy.deepcopy(actions):
            match action:
                case {"do": "Set", "values": values}:
                    for path, value in values.items():
                        holder, key = self.locate(path)
                        holder[key] = value
                case {"do": "Push", "path": path, "item": item}:
                    holder, key = self.locate(path)
                    holder[key].append(item)
                case {"do": "Job", "name": name, **more}:
                    assert self.job(name, **more) == []
                case _:
                    assert action["do"] in ("Focus", "Reveal")

    def locate(self, path):
        *way, key = (int(step) if step.isdecimal() else step for step in path.split("."))
        holder = {"ui": self.ui} if way[:1] == ["ui"] else self.work
        for step in way:
            holder = holder[step]
        holder[key]  # a path that the state does not have is an error
        return holder, key

    def click(self, panel, words):
        """Press the first button of `panel` whose text or label has `words`."""
        buttons = [each for each in Elements(self.panel(panel)).found if "data-action" in each]
        button = next(b for b in buttons if words in f"{b['text']} {b.get('aria-label')}")
        self.act(json.loads(button["data-action"]))

    def export(self, kind):
        return self.page.export({**self.state, "kind": kind})

    def take(self, reply):
        assert "problems" not in reply, reply
        self.kept.update(reply["kept"])
        self.act(reply["actions"])
        return self


def content(panel):
    if panel["kind"] == "html":
        return panel["text"]
    data = json.loads(panel["text"])
    if panel["kind"] == "chart":
        go.Figure(data["data"], data["layout"])  # it raises on what Plotly does not know
    return data


def labels(distribution):
    return [column["label"] for column in distribution["columns"]]


def open_file(page, data):
    return page.open_file(gzip.compress(data, 1))


def with_file(page, data):
    """A new visitor who has opened a file."""
    return Visitor(page).take(open_file(page, data))


def with_link(page, link):
    """A new visitor who has followed a link, once its runs are made."""
    guest = Visitor(page).take(page.open_link(link))
    if guest.view()["missing"]:
        assert guest.job("restore") == []
    return guest
