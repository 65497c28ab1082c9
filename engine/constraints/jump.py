"""Jump-forward: where a constraint forces text, the tokens that spell it need no choice.

The idea is SGLang's (Zheng et al., 2024). The care at the end of the forced text is llguidance's.
"""

import bisect
import functools
from weakref import WeakKeyDictionary

from engine.constraints import characters
from engine.constraints.language import Language, split
from engine.vocabulary import Vocabulary

_CONTEXT = 8  # tokens before the forced text that are tokenised with it
_LOOK_BACK = 4  # tokens at its end that may be given back
_SORTED: WeakKeyDictionary[Vocabulary, tuple[list[bytes], int]] = WeakKeyDictionary()


class Jumper:
    """Each answer depends on the output alone, so a prefix, a fork and a replay all agree."""

    def __init__(self, language: Language) -> None:
        self._language = language
        self._only_character = functools.lru_cache(1024)(self._find_only_character)
        self.next_token = functools.lru_cache(256)(self._find_next_token)

    def _find_next_token(self, vocabulary: Vocabulary, output: tuple[int, ...]) -> int | None:
        texts, longest = _sorted_texts(vocabulary)
        data = vocabulary.written(output)
        if not (forced := self._forced(data, 2 * longest)):
            return None
        if not (tokens := _tokenised(vocabulary, output, forced)):
            return None
        # Jumping over "order" would keep the model from the token "orderId", and so steer it.
        starts = range(len(vocabulary.texts[tokens[0]])) if len(tokens) <= _LOOK_BACK else ()
        if any(self._is_spanned(texts, data + forced[:at], forced[at:]) for at in starts):
            return None
        return tokens[0]

    def _forced(self, data: bytes, enough: int) -> bytes:
        """The bytes that must follow `data`, up to the end of a character."""
        text = split(data)[0]
        while len(text) < len(data) + enough and (only := self._only_character(text)):
            text += only.encode()
        return text[len(data) :] if text.startswith(data) else b""

    def _find_only_character(self, data: bytes) -> str | None:
        if self._language.may_stop(data):
            return None
        return characters.single(self._language.next_characters(data))

    def _is_spanned(self, texts: list[bytes], data: bytes, tail: bytes) -> bool:
        """Whether some token may follow `data` that begins with `tail` and is longer."""
        index = bisect.bisect_right(texts, tail)
        while index < len(texts) and (text := texts[index]).startswith(tail):
            if (legal := self._language.read(data + text) - len(data)) == len(text):
                return True
            refused = text[: legal + 1]
            while index < len(texts) and texts[index].startswith(refused):
                index += 1
        return False


def _sorted_texts(vocabulary: Vocabulary) -> tuple[list[bytes], int]:
    """The tokens' bytes in order, and the length of the longest."""
    if vocabulary not in _SORTED:
        _SORTED[vocabulary] = sorted(vocabulary.texts), max(map(len, vocabulary.texts))
    return _SORTED[vocabulary]


def _tokenised(vocabulary: Vocabulary, output: tuple[int, ...], forced: bytes) -> list[int]:
    """`forced` as the tokenizer splits it after `output`; alone, if a token would hold both."""
    recent = vocabulary.written(output[-_CONTEXT:])
    recent = recent.lstrip(bytes(range(0x80, 0xC0)))  # the end of a character that began earlier
    for before in (recent, b""):
        try:
            tokens = vocabulary.continuation((before + forced).decode())
        except UnicodeDecodeError:
            continue
        if found := _spelling(vocabulary, tokens, before, forced):
            return found
    return []


def _spelling(vocabulary: Vocabulary, tokens: list[int], before: bytes, text: bytes) -> list[int]:
    """Of `tokens`, those that follow `before` and spell `text`, as far as they do.

    A tokenizer may change its text, or read a part of it as a special token.
    """
    found, rest = list[int](), before + text
    for token in tokens:
        if not (piece := vocabulary.texts[token]) or not rest.startswith(piece):
            break
        if found or len(rest) == len(text):
            found.append(token)
        rest = rest[len(piece) :]
    return found
