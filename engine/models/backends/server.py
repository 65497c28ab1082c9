"""A vLLM or llama.cpp server as a model. It gives only its likeliest tokens."""

import math
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from engine.errors import DecodingError
from engine.files import parse_json
from engine.models.spec import ModelInfo, ModelSpec
from engine.models.tree import Model, Node, Request, Scores
from engine.options import Frozen

if TYPE_CHECKING:
    from torch import Tensor

_AT_ONCE = 8  # requests
_PROBE = "The tokenizers agree: 12,345 naïve tokens."


class Server(Frozen, hide_input_in_errors=True):
    """`model` is a hub name or a folder with the served model's config and tokenizer."""

    model: str = Field(min_length=1)
    url: str = Field(repr=False)
    name: str = ""  # on the page; by default `model` and " (server)"
    served_as: str = ""  # by default the first model that the server lists
    top: int = Field(20, ge=1, le=10_000)
    seconds: float = Field(30, gt=0, le=3600)
    key_variable: str = "PLAYGROUND_SERVER_KEY"

    @field_validator("url")
    @classmethod
    def _root(cls, url: str) -> str:
        if not url.startswith(("http://", "https://")) or not urlsplit(url).hostname:
            raise DecodingError("A server's address is http:// or https://, and then a host.")
        return url.rstrip("/").removesuffix("/v1")

    @classmethod
    def parse(cls, given: "Server | str") -> "Server":
        """From `MODEL=URL`, or from its fields as JSON."""
        if isinstance(given, Server):
            return given
        if not isinstance(given, str):
            raise DecodingError(
                f"Give a Server, or MODEL=URL; got {type(given).__name__}.", "server"
            )
        if given.lstrip().startswith("{"):
            fields = parse_json(given, "--server")
            if unknown := fields.keys() - cls.model_fields.keys():
                known = ", ".join(cls.model_fields)
                raise DecodingError(
                    f"There is no field {min(unknown)!r}. Known: {known}.", "server"
                )
            return cls.model_validate(fields)
        model, equals, url = given.partition("=")
        if not equals or "://" in model:
            message = "Give a server as MODEL=URL, where MODEL has its tokenizer, or as JSON."
            raise DecodingError(message, "server")
        return cls(model=model, url=url)

    @property
    def label(self) -> str:
        return self.name or f"{self.model} (server)"

    def spec(self) -> ModelSpec:
        return replace(ModelSpec.load(self.model, served=True), name=self.label, top=self.top)


class _OnTheServer:
    """The server keeps the keys and values. The size only bounds how many paths are remembered."""

    nbytes = 1 << 22

    def bytes_for(self, slots: int) -> int:
        return 0

    def gather(self, slots: Sequence[int]) -> None:
        return None


class ServerModel(Model):
    """One request a node. A row holds the log-probabilities that came back, and else -inf."""

    def __init__(self, spec: ModelSpec, server: Server) -> None:
        import httpx

        note = (
            f"The server gives only its {server.top} likeliest tokens, and the pick is among "
            "those. A figure marked ≈ may differ with the whole vocabulary."
        )
        info = ModelInfo(
            name=spec.name,
            revision=None,
            device="remote",
            dtype="the server's dtype",
            path="server",
            weights="the server's format",
            notes=(note,),
            top=server.top,
        )
        super().__init__(spec, info)
        self.server, self._key = server, os.environ.get(server.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            self._fail(f"needs another key: {server.key_variable} holds more than plain ASCII")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._client = httpx.Client(headers=headers, timeout=server.seconds)
        self._pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            first = self._ask("/v1/models")["data"][0]
            served, owner = server.served_as or first["id"], first.get("owned_by")
        except (LookupError, TypeError):
            self._fail("lists no model")
        self._settings: dict[str, Any] = {
            "model": served,
            "max_tokens": 1,
            "logprobs": server.top,
            "return_tokens_as_token_ids": True,
            # Neutral, for a vLLM that reports log-probabilities after its samplers.
            "temperature": 1,
            "top_p": 1,
            "top_k": 0,
            "min_p": 0,
            "repetition_penalty": 1,
        }
        probe = spec.vocabulary.encode(_PROBE)
        if owner == "llamacpp":
            # It sends nothing for a token that is part of a character, so have it write a whole
            # one. Its log-probabilities are taken before the bias.
            self._settings |= {"logit_bias": [[probe[0], 1000]], "temperature": 0}
        if owner in ("llamacpp", "vllm"):
            text = {"content": _PROBE, "prompt": _PROBE, "add_special_tokens": False}
            if self._ask("/tokenize", {"model": served, **text}).get("tokens") != probe:
                self._fail(f"has other tokens than {server.model}")

    def _fail(self, what: str) -> NoReturn:
        """Visitors read this, so it holds neither the address nor the key."""
        place = urlsplit(self.server.url)
        for secret in filter(None, (self._key, self.server.url, place.netloc, place.password)):
            what = what.replace(secret, "…")
        what = re.sub(rf"(?<![\w.-]){re.escape(str(place.hostname))}(:\d+)?(?![\w-])", "…", what)
        raise DecodingError(
            f"The server of {self.spec.name} {what[:300].rstrip('.')}.", "model"
        ) from None

    def _ask(self, route: str, body: dict[str, Any] | None = None) -> Any:
        import httpx

        try:
            reply = self._client.request(
                "POST" if body else "GET", self.server.url + route, json=body
            )
        except httpx.TimeoutException:
            self._fail(f"did not answer within {self.server.seconds:g} s")
        except (httpx.HTTPError, httpx.InvalidURL):
            self._fail("cannot be reached")
        if reply.status_code in (401, 403):  # its own words may quote a part of the key
            self._fail(f"refused the key. Its operator sets {self.server.key_variable}")
        try:
            said = reply.json()
        except ValueError:
            said = None
        if not isinstance(said, dict):
            self._fail(f"answered with status {reply.status_code}, and no JSON object")
        if not reply.is_success:
            error = said.get("error", said)
            why = error.get("message", error) if isinstance(error, dict) else error
            self._fail(f"answered with status {reply.status_code}: {why}")
        return said

    def _row(self, node: Node) -> NDArray[np.float32]:
        prompt = [each.token for each in node.path()]
        said = self._ask("/v1/completions", {**self._settings, "prompt": prompt})
        try:
            listed = _listed(said["choices"][0]["logprobs"])
        except (LookupError, TypeError, ValueError, AttributeError):
            listed = {}
        if not listed:
            self._fail("sent no log-probabilities by token id")
        if not all(0 <= token < self.spec.width for token in listed):
            self._fail(f"has other tokens than {self.server.model}")
        row = np.full(self.spec.width, -np.inf, np.float32)
        # vLLM adds the token that it drew, wherever that ranks.
        for token in sorted(listed, key=lambda token: (-listed[token], token))[: self.server.top]:
            row[token] = listed[token]
        if not (row.max() <= 1e-3 and np.exp(row).sum() <= 1.01):
            self._fail("sent logits. Start it with --logprobs-mode raw_logprobs")
        return row

    def new_cache(self) -> _OnTheServer:
        return _OnTheServer()

    def forward(self, requests: Sequence[Request]) -> list[Scores]:
        if any(request.layers for request in requests):
            self._fail("gives no hidden states")
        asked = [self._pool.map(self._row, r.nodes[len(r.nodes) - r.wanted :]) for r in requests]
        return [
            Scores(np.array(list(rows), np.float32).reshape(-1, self.spec.width)) for rows in asked
        ]

    def embed(self, tokens: "Tensor") -> NoReturn:
        self._fail("gives no weights")

    output_rows = embed

    def unembed(self, hidden: "Tensor", normalise: bool) -> NoReturn:
        self._fail("gives no weights")


def _listed(logprobs: dict[str, Any]) -> dict[int, float]:
    """llama.cpp answers in the form of chat completions, and vLLM in that of completions."""
    if "content" in logprobs:
        pairs = [(top["id"], top["logprob"]) for top in logprobs["content"][0]["top_logprobs"]]
    else:
        first = logprobs["top_logprobs"][0]
        pairs = [(name.split("token_id:")[1], value) for name, value in first.items()]
    return {int(id): -math.inf if value is None else float(value) for id, value in pairs}
