"""The calls that run no model. They are plain routes, outside Gradio's queue."""

from collections.abc import Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from playground.server.page import Page
from playground.server.turns import ORDINARY, PATIENT, URGENT, Turns
from playground.ui.markup import to_json

PREFIX = "playground/"
_URGENT = ("basis", "running", "stop")  # they are quick, and a slider or a job waits for them


def routes(page: Page) -> list[Route]:
    calls: dict[str, Callable[[Any], Any]] = {
        "view": page.view,
        "steps": page.steps,
        "basis": page.basis,
        "export": page.export,
        "link": page.open_link,
        "upload": page.upload,
        "running": lambda id: str(id) in page.jobs.tasks,
        "stop": lambda id: page.jobs.stop(str(id)),
    }
    turns = Turns()
    return [
        *(_route(name, call, Request.json, turns) for name, call in calls.items()),
        _route("file", page.open_file, Request.body, turns),
    ]


def _patience(name: str, given: Any) -> float:
    """What is drawn ahead or at rest waits for what other visitors are looking at."""
    if name == "steps" or (isinstance(given, dict) and given.get("at_rest")):
        return PATIENT
    return URGENT if name in _URGENT else ORDINARY


def _route(
    name: str, call: Callable[[Any], Any], read: Callable[[Request], Any], turns: Turns
) -> Route:
    def answer(given: Any) -> Response:
        found = call(given)
        if found is None:
            return Response(status_code=204)
        if isinstance(found, bytes):
            return Response(found, media_type="application/octet-stream")
        return Response(to_json(found), media_type="application/json")

    async def endpoint(request: Request) -> Response:
        try:
            given = await read(request)
        except (ValueError, RecursionError):
            return Response("The request is not JSON.", status_code=400)
        return await turns.run(lambda: answer(given), _patience(name, given))

    return Route(f"/{PREFIX}{name}", endpoint, methods=["POST"])
