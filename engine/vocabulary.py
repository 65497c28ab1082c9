"""The real bytes of every token, and labels that show them."""

import json
import re
import threading
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property, lru_cache
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from engine.errors import DecodingError, quoted, validated
from engine.options import Frozen

_VISIBLE = {" ": "·", "\n": "↵", "\t": "⇥", "\r": "␍"}
_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


class Piece(Frozen):
    """One token: its bytes in hexadecimal. A special token holds its name and writes no text."""

    hex: str = Field(pattern="^(?:[0-9a-fA-F]{2})*$")
    special: bool = False

    @property
    def data(self) -> bytes:
        return bytes.fromhex(self.hex)

    @property
    def label(self) -> str:
        return _visible(self.data) or "‹empty›"

    def without(self, lead: bytes) -> "Piece":
        """What it adds to the text as the first token, if `lead` is left out there."""
        return self if self.special else Piece(hex=self.data.removeprefix(lead).hex())


@validated
def visible(data: bytes) -> str:
    """`data` with white space, control characters and parts of characters made visible."""
    return _visible(data)


@lru_cache(maxsize=8192)
def _visible(data: bytes) -> str:
    shown: list[str] = []
    for char in data.decode(errors="surrogateescape"):
        category = unicodedata.category(char)
        selects_nothing = not shown and "\ufe00" <= char <= "\ufe0f"  # a variation selector
        if char in _VISIBLE:
            shown.append(_VISIBLE[char])
        elif category == "Cs":
            shown.append(f"‹{ord(char) - 0xDC00:02X}›")
        elif category[0] == "Z" or category in ("Cc", "Cf") or selects_nothing:
            shown.append(f"‹U+{ord(char):04X}›")
        else:
            shown.append(char)
    return "".join(shown)


class Vocabulary:
    """A transformers tokenizer seen as bytes.

    Decoding one id at a time is no substitute: it turns part of a character into U+FFFD, and
    SentencePiece drops a leading space.
    """

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.lock = threading.Lock()  # a Rust tokenizer raises when two threads configure it
        self._pieces: dict[int, Piece] = {}  # traces share them, since each names thousands
        ids = tokenizer.get_vocab()
        added = tokenizer.added_tokens_decoder
        self.special = frozenset(id for id, token in added.items() if token.special)
        self.data = [b""] * (max(ids.values()) + 1)
        to_bytes = _byte_reader(tokenizer)
        for name, id in ids.items():
            # Gemma's runs of spaces are added tokens, in SentencePiece's spelling.
            is_literal = id in added and set(name) != {"▁"}
            self.data[id] = added[id].content.encode() if is_literal else to_bytes(name)

    @classmethod
    def of(cls, tokenizer: Any) -> "Vocabulary":
        """The vocabulary of `tokenizer`, built once for as long as a caller holds it."""
        if isinstance(tokenizer, Vocabulary):
            return tokenizer
        require_tokenizer(tokenizer)
        if tokenizer not in _BUILT:
            _BUILT[tokenizer] = cls(proxy(tokenizer))
        return _BUILT[tokenizer]

    def __len__(self) -> int:
        return len(self.data)

    def bytes_of(self, token: int) -> bytes:
        """A token's bytes, or a special token's name. Logits past the tokenizer have none."""
        return self.data[token] if token < len(self.data) else b""

    def written(self, tokens: Iterable[int], lead: bytes = b"") -> bytes:
        """What `tokens` add to the text. `lead` is left out, where the first begins with it."""
        texts = [b"" if token in self.special else self.bytes_of(token) for token in tokens]
        return b"".join([*(text.removeprefix(lead) for text in texts[:1]), *texts[1:]])

    def beginning_with(self, lead: bytes) -> list[int]:
        return [token for token, text in enumerate(self.texts) if text.startswith(lead)]

    def any_spelling(self, data: bytes) -> tuple[int, ...] | None:
        """Tokens that write `data`, each as long as it can be; None if a part of it has none."""
        tokens = []
        while data:
            found = (self._by_bytes.get(data[:end]) for end in range(len(data), 0, -1))
            ordinary = (each for each in found if each is not None and each not in self.special)
            if (token := next(ordinary, None)) is None:
                return None
            tokens.append(token)
            data = data[len(self.data[token]) :]
        return tuple(tokens)

    def piece(self, token: int) -> Piece:
        if (piece := self._pieces.get(token)) is None:
            piece = Piece(hex=self.bytes_of(token).hex(), special=token in self.special)
            if 0 <= token < len(self.data):
                self._pieces[token] = piece
        return piece

    def first_difference(self, other: "Vocabulary") -> int | None:
        """The first id that means something else in `other`. Ids past either end are padding."""
        pairs = enumerate(zip(self.data, other.data, strict=False))
        return next((id for id, (ours, theirs) in pairs if ours != theirs), None)

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        """A prompt gets the special tokens. Any other text is a part of an output."""
        with self.lock:
            if hasattr(self.tokenizer, "spm_target") and not add_special_tokens:
                # Marian splits each language in a way of its own.
                target = self.tokenizer(text_target=text, add_special_tokens=False, verbose=False)
                return list(target["input_ids"])
            ids = self.tokenizer.encode(text, add_special_tokens=add_special_tokens, verbose=False)
        return list(ids)

    def continuation(self, text: str) -> list[int]:
        """The tokens of `text` where it follows other text.

        SentencePiece puts a space before a text of its own, so there it is encoded after a line.
        """
        alone = self.encode(text)
        if self.spelled(alone) == text.encode():
            return alone
        after_a_line = self.encode(f"\n{text}")[len(self.encode("\n")) :]
        return after_a_line if self.spelled(after_a_line) == text.encode() else alone

    def spelled(self, tokens: Iterable[int]) -> bytes:
        """The bytes of `tokens`, with the names of the special ones."""
        return b"".join(map(self.bytes_of, tokens))

    def find(self, text: str) -> int | None:
        """The token that is exactly `text`, if there is one."""
        return self._by_bytes.get(text.encode())

    def spell(self, text: str) -> list[int]:
        """`text` as one token where that exists, and otherwise as the tokenizer splits it."""
        whole = self.find(text)
        return self.encode(text) if whole is None else [whole]

    @cached_property
    def texts(self) -> list[bytes]:
        """What each token adds to the text."""
        return [b"" if id in self.special else data for id, data in enumerate(self.data)]

    @cached_property
    def spells_ascii(self) -> bool:
        """Whether it can write any ASCII text. T5's tokenizer has no braces and no line break."""
        return self.any_spelling(bytes(range(0x20, 0x7F)) + b"\n") is not None

    @cached_property
    def writable(self) -> NDArray[np.bool_]:
        return np.array([bool(text) for text in self.texts])

    @cached_property
    def _by_bytes(self) -> dict[bytes, int]:
        # Byte-fallback tokens come early and repeat ordinary ones, so the later id wins.
        return {data: id for id, data in enumerate(self.data) if data}


_BUILT: WeakKeyDictionary[Any, Vocabulary] = WeakKeyDictionary()


def parse_ids(text: str) -> tuple[int, ...]:
    """Token ids as people copy them: with commas or spaces between, and perhaps in brackets."""
    listed = text.strip().removeprefix("tensor").removeprefix("array").strip("[]()")
    words = listed.replace(",", " ").split()
    for word in words:
        if not (word.isascii() and word.isdecimal()):
            raise DecodingError(f"Token ids are whole numbers; got {quoted(word)}.", "text")
        if len(word) > 9:
            raise DecodingError(f"{quoted(word)} is too large for a token id.", "text")
    return tuple(map(int, words))


def require_tokenizer(tokenizer: Any) -> None:
    if not (hasattr(tokenizer, "get_vocab") and hasattr(tokenizer, "added_tokens_decoder")):
        message = f"Expected a transformers tokenizer; got {quoted(tokenizer)}."
        raise DecodingError(message, "tokenizer")


def _byte_reader(tokenizer: Any) -> Callable[[str], bytes]:
    backend = getattr(tokenizer, "backend_tokenizer", None)
    decoder = backend.decoder if backend is not None else None
    settings = json.dumps(json.loads(decoder.__getstate__()), ensure_ascii=False) if decoder else ""
    if "ByteLevel" in settings:
        from transformers.convert_slow_tokenizer import bytes_to_unicode

        table = {char: bytes([byte]) for byte, char in bytes_to_unicode().items()}
        return lambda name: b"".join(table.get(char) or char.encode() for char in name)
    if "▁" in settings or hasattr(tokenizer, "sp_model") or hasattr(tokenizer, "spm_target"):
        return _sentencepiece_bytes

    def in_context(name: str) -> bytes:
        """Any other decoder: what the token adds after another one."""
        join = tokenizer.convert_tokens_to_string
        return str(join(["a", name])).removeprefix(join(["a"])).encode()

    return in_context


def _sentencepiece_bytes(name: str) -> bytes:
    byte = _BYTE_TOKEN.fullmatch(name)
    return bytes.fromhex(byte[1]) if byte else name.replace("▁", " ").encode()
