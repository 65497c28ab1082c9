"""A context-free language, parsed as it is written by llguidance."""

import re
import threading
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from llguidance import LLMatcher, LLTokenizer, TokenizerWrapper

from engine.constraints.budget import MeteredLanguage, metered
from engine.constraints.ranges import Ranges, beginning_with, merged
from engine.constraints.sandbox import Refused, Sandbox
from engine.constraints.tasks.guidance import matcher_of
from engine.errors import DecodingError
from engine.models.prefix_cache import common_length
from engine.samplers.maths import BoolArray
from engine.vocabulary import Vocabulary

T = TypeVar("T")
_SPELLED_OUT = 64  # lookups spent on naming the non-ASCII characters that may come next
_AT_ONCE = 8  # tokens that llguidance reads in one call, during which it holds Python's lock
_TOKENIZERS: WeakKeyDictionary[Vocabulary, LLTokenizer] = WeakKeyDictionary()


class _Tokens(SimpleNamespace):
    def __call__(self, text: bytes) -> list[int]:
        return []  # llguidance tokenises only to force text, which is switched off


def tokenizer_of(vocabulary: Vocabulary) -> LLTokenizer:
    """The real bytes of every token, and an end token of its own: the mask decides on ours."""
    if vocabulary not in _TOKENIZERS:
        end = len(vocabulary)
        tokens = _Tokens(
            tokens=[*vocabulary.texts, b"<end>"],
            eos_token_id=end,
            bos_token_id=None,
            special_token_ids=[end],
        )
        _TOKENIZERS[vocabulary] = LLTokenizer(TokenizerWrapper(tokens))
    return _TOKENIZERS[vocabulary]


class _Reader:
    """One matcher, moved to whichever path is asked about. Its errors never raise, and last."""

    def __init__(self, tokenizer: LLTokenizer, grammar: str, lacks_tokens: bool = False) -> None:
        self._lacks_tokens = lacks_tokens  # then finding no token is a dead end, and not an error
        self._fresh = matcher_of(tokenizer, grammar)
        self._matcher, self._lock = self._fresh.deep_copy(), threading.Lock()
        self._path: list[int] = []

    def at(self, path: Sequence[int], ask: Callable[[LLMatcher, int], T]) -> T:
        """`ask` gets the matcher, and how much of `path` it could read."""
        with self._lock, metered() as checkpoint:
            shared = common_length(self._path, path)
            back = len(self._path) - shared
            if self._matcher.is_error() or (back and not self._matcher.rollback(back)):
                self._matcher, shared = self._fresh.deep_copy(), 0
            matcher, self._path = self._matcher, list(path[:shared])
            for start in range(shared, len(path), _AT_ONCE):
                if len(self._path) < start or matcher.is_stopped():
                    break
                checkpoint()
                part = list(path[start : start + _AT_ONCE])
                self._path += part[: matcher.try_consume_tokens(part)]
            answer = ask(matcher, len(self._path))
            if matcher.is_error():
                if self._lacks_tokens and matcher.get_error().startswith("NoExtension"):
                    return answer
                why = _plain(matcher.get_error().partition("\n")[0][:200])
                raise DecodingError(f"llguidance cannot go on with this text. {why}", "constraint")
            return answer

    def allowed(self, path: Sequence[int], count: int) -> BoolArray:
        def ask(matcher: LLMatcher, read: int) -> BoolArray:
            if read < len(path) or matcher.is_stopped():
                return np.zeros(count, np.bool_)
            bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
            return np.unpackbits(bits, count=count, bitorder="little").view(np.bool_)

        return self.at(path, ask)


class Parser(MeteredLanguage):
    def __init__(self, lark: str, whole: str, warnings: Sequence[str]) -> None:
        self.lark, self.warnings, self._whole = lark, tuple(warnings), whole
        self.origin = (f"{__name__}:Parser", {"lark": lark, "whole": whole, "warnings": warnings})
        self.nbytes = 4_000_000 + 100 * len(whole)  # an estimate: the lexer grows as it is used
        self._bytes = _Reader(LLTokenizer("byte"), whole)
        self._readers: WeakKeyDictionary[Vocabulary, _Reader] = WeakKeyDictionary()

    @classmethod
    def compile(cls, sandbox: Sandbox, text: str, **options: Any) -> "Parser":
        try:
            return cls(**sandbox.run("grammar", text=text, **options))
        except Refused as error:
            raise Refused(_plain(str(error))) from None

    def read(self, data: bytes) -> int:
        return self._bytes.at(data, lambda _, read: read)

    def may_stop(self, data: bytes) -> bool:
        return self._bytes.at(
            data, lambda matcher, read: read == len(data) and matcher.is_accepting()
        )

    def next_characters(self, data: bytes) -> Ranges:
        """Exact for ASCII and for a few other characters; a wide choice goes by its first bytes."""
        found, waiting, lookups = list[tuple[int, int]](), [b""], 0
        for start in waiting:
            size = 1 if not start else 2 if start[0] < 0xE0 else 3 if start[0] < 0xF0 else 4
            if (lookups := lookups + 1) > _SPELLED_OUT or len(waiting) > _SPELLED_OUT // 2:
                found += filter(None, [beginning_with(start)])
                continue
            for byte in np.flatnonzero(self._bytes.allowed(data + start, 0xF5)).tolist():
                longer = start + bytes([byte])
                if len(longer) == size and (start or byte < 0x80):
                    found.append((ord(longer.decode()),) * 2)
                else:
                    waiting.append(longer)
        return merged((low, high) for low, high in found)

    def next_tokens(self, vocabulary: Vocabulary, output: Sequence[int]) -> BoolArray:
        if vocabulary not in self._readers:
            self._readers[vocabulary] = _Reader(
                tokenizer_of(vocabulary), self._whole, not vocabulary.spells_ascii
            )
        return self._readers[vocabulary].allowed(output, len(vocabulary)) & vocabulary.writable


def _plain(message: str) -> str:
    """llguidance's message on one line, without its listing of the grammar."""
    if message.startswith("NoExtension"):
        return "No text can match it."
    if re.search(r"Current row has \d+ items|[Tt]oo many items", message):
        return (
            "The constraint is too wide: at one point it has more alternatives open than "
            "llguidance can follow. Use fewer alternatives or optional parts."
        )
    if re.search(r"fuel|[Tt]oo many (states|expressions)", message):
        return "A pattern in the constraint is too large for llguidance. Use smaller counts."
    if "special token" in message:
        return (
            "A grammar cannot name a special token. An end token is allowed wherever the text "
            "may stop."
        )
    message = re.sub(r"^ *(\d+ \|.*|\^+|<non-verbose/>)$", "", message, flags=re.MULTILINE)
    return re.sub(
        r"^(?:at )?(\d+)\((\d+)\): ", r"At line \1, column \2: ", " ".join(message.split())
    )
