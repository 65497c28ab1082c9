"""The kinds of text that can be written for an engine, and what each of them can hold."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from engine.interop.settings import Values

Syntax = Literal["curl", "body", "config", "command", "modelfile", "python", "preset"]
Part = Literal["system", "turns", "prefill", "tools", "thinking", "raw", "seed"]
ConstraintKind = Literal["schema", "regex", "choice", "gbnf", "lark"]
EVERY_PART: tuple[Part, ...] = ("system", "turns", "prefill", "tools", "thinking", "raw", "seed")

HOLE = "<value>"  # where a pattern of keys takes its value
HOLE_AS_JSON = "<value as JSON text>"
OPENAI_SCHEMA = {
    "response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": HOLE}}
}
TEMPLATE_THINKING = {"chat_template_kwargs": {"enable_thinking": HOLE}}


@dataclass(frozen=True)
class Api:
    """Where a server takes requests, and the keys for their parts."""

    port: int
    chat_route: str = "/v1/chat/completions"
    raw_route: str = "/v1/completions"
    model: str | None = None  # None: the recipe's. Empty: the key is left out.
    always: Values = field(default_factory=dict)
    when_chat: Values = field(default_factory=dict)
    when_raw: Values = field(default_factory=dict)
    when_tools: Values = field(default_factory=dict)
    when_tools_and_constraint: Values = field(default_factory=dict)
    # The keys that make it continue a last assistant message, or with a hole, that take its text.
    prefill: Values = field(default_factory=dict)
    thinking: Values = field(default_factory=lambda: TEMPLATE_THINKING)
    arguments_as_text: bool = True  # of a tool call; otherwise they are an object

    def url(self, chat: bool) -> str:
        return f"http://localhost:{self.port}{self.chat_route if chat else self.raw_route}"


@dataclass(frozen=True)
class ExportForm:
    """One kind of text for one engine."""

    title: str
    syntax: Syntax
    usage: str  # a sentence, in which {url} stands for the address of the request
    parts: tuple[Part, ...] = EVERY_PART  # of a request, which it can hold
    constraints: Mapping[ConstraintKind, Values] = field(default_factory=dict)  # keys, with a hole
    lacks: tuple[str, ...] = ()  # settings of the engine that it cannot hold
    api: Api | None = None
    template: str = ""  # of a Python program
    for_encoder_decoders: Mapping[str, str] = field(default_factory=dict)  # changes to `template`

    def for_an_encoder_decoder(self) -> "ExportForm":
        template = self.template
        for causal, other in self.for_encoder_decoders.items():
            template = template.replace(causal, other)
        return replace(self, template=template)


def request_forms(
    server: str, api: Api, without: tuple[Part, ...] = (), **fields: Any
) -> dict[str, ExportForm]:
    """A request to a server, as a curl command and as its body alone."""
    parts = tuple(part for part in EVERY_PART if part not in without)
    naming = f', with your model\'s name in place of "{api.model}"' if api.model else ""
    run = f"Run it in a shell while {server} is listening at {{url}}{naming}."
    send = f"Send it in a POST request to {server} at {{url}}{naming}."
    return {
        "curl": ExportForm("curl", "curl", run, parts, api=api, **fields),
        "json": ExportForm("Request body", "body", send, parts, api=api, **fields),
    }
