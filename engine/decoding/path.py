"""An output so far, and the one place that decides whether it has ended."""

import codecs
import functools
from dataclasses import dataclass, field, replace

from engine.decoding.history import History
from engine.records.choice import Choice, Finish
from engine.samplers.chain import Chain
from engine.vocabulary import Vocabulary


@dataclass(frozen=True)
class StopRules:
    vocabulary: Vocabulary
    end_tokens: tuple[int, ...]
    strings: tuple[bytes, ...]
    max_tokens: int  # already cut to what the context allows


@dataclass(frozen=True)
class Path:
    """Immutable, so forks, beams and drafts each extend their own."""

    rules: StopRules
    chain: Chain
    data: bytes = b""
    finish: Finish | None = None
    why: str = ""
    history: History | None = field(default=None, compare=False, repr=False)

    @property
    def tokens(self) -> tuple[int, ...]:
        return self.chain.context.output

    @property
    def room(self) -> int:
        """How many more tokens may be written."""
        return self.rules.max_tokens - len(self.tokens)

    def extend(self, chain: Chain, choice: Choice | None = None) -> "Path":
        """This path plus one token, given as the chain after it. `choice` is its record."""
        rules, token = self.rules, chain.context.output[-1]
        longer = functools.partial(
            Path, rules, chain, history=History(len(self.tokens), choice, self.history)
        )
        if token in rules.end_tokens:
            return longer(self.data, "stop", "The model wrote an end token.")
        piece, special = rules.vocabulary.bytes_of(token), token in rules.vocabulary.special
        data = self.data if special else self.data + piece
        # A special token writes no text, but a stop string can be its name.
        stops = [
            (data.find(stop), stop) if stop in data else (len(data), stop)
            for stop in rules.strings
            if stop in data or (special and stop == piece)
        ]
        if stops:
            start, stop = min(stops)
            return longer(data[:start], "stop", f"It reached {stop.decode()!r}.")
        if self.room == 1:
            return longer(data, "length", "It reached the length limit.")
        return longer(data)

    def dead_end(self, why: str, choice: Choice) -> "Path":
        """This path, ended because no token may follow. `choice` records what was left."""
        history = History(len(self.tokens), choice, self.history)
        return replace(self, finish="dead_end", why=why, history=history)

    def ended(self, finish: Finish, why: str) -> "Path":
        return replace(self, finish=finish, why=why)

    @property
    def text(self) -> str:
        """Whole characters only and, while the path goes on, nothing that may become a stop."""
        held = 0
        for stop in () if self.finish else self.rules.strings:
            lengths = range(min(len(stop) - 1, len(self.data)), held, -1)
            held = next((n for n in lengths if self.data.endswith(stop[:n])), held)
        return codecs.utf_8_decode(self.data[: len(self.data) - held], "replace", False)[0]

    @property
    def partial(self) -> bytes:
        """The bytes of an unfinished last character."""
        return self.data[codecs.utf_8_decode(self.data, "replace", False)[1] :]
