"""An output so far, and the one place that decides whether it has ended."""

import codecs
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from engine.decoding.history import History
from engine.records.choice import Choice, Finish
from engine.samplers.chain import Chain
from engine.vocabulary import Vocabulary

# A special token writes no text. Each is noted with its place in the text, and its name.
Specials = tuple[tuple[int, bytes], ...]


@dataclass(frozen=True)
class StopRules:
    vocabulary: Vocabulary
    end_tokens: tuple[int, ...]
    strings: tuple[bytes, ...]
    max_tokens: int  # already cut to what the context allows
    # Where a constraint's limit ends a text, and why.
    cut: Callable[[bytes], tuple[int, str] | None] = lambda data: None


@dataclass(frozen=True)
class Path:
    """Immutable, so forks, beams and drafts each extend their own."""

    rules: StopRules
    chain: Chain
    data: bytes = b""
    finish: Finish | None = None
    why: str = ""
    history: History | None = field(default=None, compare=False, repr=False)
    specials: Specials = ()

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
        piece = rules.vocabulary.bytes_of(token)
        added = piece if self.tokens else piece.removeprefix(chain.context.lead)
        data, specials = self.data + added, self.specials
        if token in rules.end_tokens or token in rules.vocabulary.special:
            data, specials = self.data, (*specials, (len(self.data), piece))
        longer = functools.partial(
            Path,
            rules,
            chain,
            history=History(len(self.tokens), choice, self.history),
            specials=specials,
        )
        start, stop = first_stop(rules.strings, data, specials) or (len(data), None)
        if (cut := rules.cut(data)) and cut[0] < start:
            return longer(data[: cut[0]], "stop", cut[1])
        if token in rules.end_tokens and start == len(data):
            return longer(data, "stop", "The model wrote an end token.")
        if stop is not None:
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
        end = len(self.data)
        if self.rules.strings and not self.finish:
            for spelled, specials in _spellings(self.data, self.specials):
                held = max(_begun(stop, spelled) for stop in self.rules.strings)
                end = min(end, _place_in_text(len(spelled) - held, specials))
        return codecs.utf_8_decode(self.data[:end], "replace", False)[0]

    @property
    def partial(self) -> bytes:
        """The bytes of an unfinished last character."""
        return self.data[codecs.utf_8_decode(self.data, "replace", False)[1] :]


def _spellings(data: bytes, specials: Specials) -> Iterator[tuple[bytes, Specials]]:
    """The texts that a stop string may match: without the special tokens' names, and with them."""
    yield data, ()
    if specials:
        spelled = bytearray(data)
        for place, name in reversed(specials):
            spelled[place:place] = name
        yield bytes(spelled), specials


def _place_in_text(offset: int, specials: Specials) -> int:
    """Where an offset lies once the names of `specials` are taken out of its text."""
    for place, name in specials:
        if offset > place:
            offset = max(place, offset - len(name))
    return offset


def first_stop(
    stops: tuple[bytes, ...], data: bytes, specials: Specials
) -> tuple[int, bytes] | None:
    """The stop string that begins first, with its place in `data`."""
    if not stops:
        return None
    matches = [
        (_place_in_text(spelled.find(stop), named), stop)
        for spelled, named in _spellings(data, specials)
        for stop in stops
        if stop in spelled
    ]
    return min(matches, default=None)


def _begun(stop: bytes, text: bytes) -> int:
    """How many bytes at the end of `text` are the beginning of `stop`."""
    lengths = range(min(len(stop) - 1, len(text)), 0, -1)
    return next((length for length in lengths if text.endswith(stop[:length])), 0)
