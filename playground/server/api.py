"""The endpoints for other programs. Gradio's API page shows their types and their docstrings."""

import copy
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from typing import Any, Literal, TypedDict, TypeVar, cast

import gradio as gr

from engine import Engine, Recipe, Trace, scoring
from engine.records import Role
from engine.studies import Study
from playground.runs.run import new_id
from playground.runs.task import Task
from playground.server.callers import current_caller
from playground.server.page import Page

T = TypeVar("T")


class MessageFields(TypedDict):
    role: Role
    content: str | None


class RecipeFields(TypedDict, total=False):
    """`Recipe` in the plain types that Gradio can describe. `Recipe` itself checks the values."""

    version: Literal[1]
    model: str
    messages: list[MessageFields]
    prompt: str
    chat: bool
    system: str | None
    tools: list[dict[str, Any]]
    thinking: bool | None
    date: str | None
    heal: bool
    prefix: list[int]
    max_tokens: int
    stop: list[str]
    seed: int | None
    chain: list[dict[str, Any]]
    constraint: dict[str, Any] | None
    strategy: dict[str, Any]


class CheckFields(TypedDict):
    accepted: bool
    position: int | None
    character: str | None
    expected: str
    message: str
    span: list[int] | None


class Endpoints:
    """They keep to the page's queue, limits and list of models."""

    def __init__(self, page: Page) -> None:
        self._page = page

    def register(self, app: gr.Blocks, concurrency_limit: int) -> None:
        """Call it inside `with app`."""
        recipe = {"model": self._page.host.models[0], "prompt": "Name a fruit.", "max_tokens": 8}
        examples: dict[Callable[..., Any], list[Any]] = {
            self.run: [recipe],
            self.score: ["A pear.", {**recipe, "chain": [{"type": "top_p", "p": 0.9}]}],
            self.check: [{"type": "regex", "pattern": "a+"}, "aab"],
        }
        for endpoint, arguments in examples.items():
            name = endpoint.__name__
            added = gr.api(endpoint, api_name=name, concurrency_limit=concurrency_limit)  # type: ignore[attr-defined]
            # `gr.api` takes no examples, and the API page would show "..." for each argument.
            for component, example in zip(app.fns[added["id"]].inputs, arguments, strict=True):
                vars(component)["example_payload"] = partial(copy.deepcopy, example)

    async def run(self, recipe: RecipeFields) -> str:
        """Run a recipe, and return its trace as JSON text.

        The recipe needs a `prompt` or OpenAI's `messages`, where a last message from the assistant
        is a prefill. Its `chain` lists samplers in order, as in [{"type": "top_p", "p": 0.9}].
        The trace has the `text`, the `tokens`, and `steps` with each token's probabilities.
        """
        return await self._trace(recipe, lambda: Recipe.model_validate(recipe))

    async def score(self, text: str | list[int], recipe: RecipeFields | None = None) -> str:
        """Score a text or a list of token ids, and return the trace as JSON text.

        The recipe, which needs no prompt, gives the model and the settings. Each choice in the
        trace's `steps` has the token's `logprob` under the model, its `prob` after the samplers,
        and `removed_by`. The `verdict` says whether the settings could have written the text.
        """
        return await self._trace(recipe, lambda: scoring(text, recipe))

    async def check(self, constraint: dict[str, Any], text: str) -> CheckFields:
        """Say whether a constraint, such as {"type": "regex", "pattern": "a+"}, admits a text.

        If it does not, `position` is that of the first character that it refuses, from 0.
        `span` is the start and the end of the word or value to blame, where that is known.
        """

        def checked(task: Task) -> CheckFields:
            task.take_turn("")
            return cast(CheckFields, task.engine.check(constraint, text).model_dump())

        return await self._in_turn(checked, "", [constraint, text])

    async def _trace(self, given: Any, make: Callable[[], Recipe]) -> str:
        def traced(task: Task) -> str:
            recipe = make()
            trace = task.study(recipe, "Running", _run(task.engine, recipe), key=())
            # As text, because gradio_client takes any object with a "path" for a file.
            return task.without_paths(trace).model_dump_json()

        model = str(given.get("model")) if isinstance(given, dict) else ""
        return await self._in_turn(traced, model, given)

    async def _in_turn(self, work: Callable[[Task], T], model: str, given: Any) -> T:
        page, caller, results = self._page, current_caller(), list[T]()
        task = page.jobs.task(new_id(), caller)
        task.known = page.known(given)
        running = page.jobs.reports(task, lambda: results.append(work(task)), model, caller)
        async with aclosing(running) as reports:
            async for report in reports:
                if said := [f"{at}: {text}" if at else text for at, text in report["problems"]]:
                    raise gr.Error(" ".join(said), print_exception=False)
        return results[0]


def _run(engine: Engine, recipe: Recipe) -> Study[Trace]:
    with engine.stream(recipe) as stream:
        for step in stream:
            yield step.position / stream.max_tokens
    return stream.trace
