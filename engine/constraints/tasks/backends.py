"""One library's own masks along a text, and the time that they take."""

import base64
import contextlib
import json
import signal
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bits = NDArray[np.bool_]
_GRACE = 5  # seconds for a mask that is begun just before the time is up


@dataclass(frozen=True)
class _Tokens:
    texts: list[bytes]  # empty for a special token and for an end token
    ends: list[int]
    tokenizer: str  # its tokenizer.json


@dataclass(frozen=True)
class _Matcher:
    mask: Callable[[], Any]  # in the library's own form
    bits: Callable[[Any], Bits]  # that form as a flag for each token; this is not timed
    accept: Callable[[int], bool]


Compiler = Callable[[str, str], _Matcher]  # it takes "schema" or "regex", and the text of one


def _unpacked(words: Any, count: int) -> Bits:
    return np.unpackbits(np.frombuffer(words, np.uint8), count=count, bitorder="little") > 0


def _outlines_core(tokens: _Tokens) -> Compiler:
    from outlines_core import Guide, Index, Vocabulary
    from outlines_core.json_schema import build_regex_from_schema

    ids: dict[bytes, list[int]] = {}
    for token, text in enumerate(tokens.texts):
        if text:
            ids.setdefault(text, []).append(token)
    vocabulary = Vocabulary(tokens.ends[0], ids)
    words = np.zeros(len(tokens.texts) // 32 + 1, np.int32)

    def bits(_: None) -> Bits:
        allowed = _unpacked(words, len(tokens.texts))
        allowed[tokens.ends] = allowed[tokens.ends[0]]  # it knows only one end token
        return allowed

    def compiler(kind: str, source: str) -> _Matcher:
        pattern = build_regex_from_schema(source) if kind == "schema" else source
        guide = Guide(Index(pattern, vocabulary))

        def accept(token: int) -> bool:
            try:
                guide.advance(token, return_tokens=False)
            except ValueError:
                return False
            return True

        return _Matcher(
            lambda: guide.write_mask_into(words.ctypes.data, len(words), 4), bits, accept
        )

    return compiler


def _llguidance(tokens: _Tokens) -> Compiler:
    from llguidance import LLMatcher, LLParserLimits, LLTokenizer

    if not tokens.tokenizer:
        raise ValueError("it needs a tokenizer from the tokenizers library")
    tokenizer = LLTokenizer(tokens.tokenizer, n_vocab=len(tokens.texts), eos_token=tokens.ends)

    def compiler(kind: str, source: str) -> _Matcher:
        if kind == "schema":
            grammar = LLMatcher.grammar_from_json_schema(source)
        else:
            grammar = LLMatcher.grammar_from_regex(source)
        limits = LLParserLimits(verbose_errors=False)
        matcher = LLMatcher(tokenizer, grammar, log_level=0, limits=limits)

        def check() -> None:
            if matcher.is_error():  # it never raises
                raise ValueError(matcher.get_error().partition("\n")[0])

        def bits(words: bytes) -> Bits:
            check()
            return _unpacked(words, len(tokens.texts))

        check()
        return _Matcher(matcher.compute_bitmask, bits, matcher.consume_token)

    return compiler


def _xgrammar(tokens: _Tokens) -> Compiler:
    import xgrammar

    info = xgrammar.TokenizerInfo(tokens.texts, stop_token_ids=tokens.ends)
    grammars = xgrammar.GrammarCompiler(info, max_threads=1)
    words = xgrammar.allocate_token_bitmask(1, len(tokens.texts))

    def compiler(kind: str, source: str) -> _Matcher:
        build = grammars.compile_json_schema if kind == "schema" else grammars.compile_regex
        matcher = xgrammar.GrammarMatcher(build(source))
        return _Matcher(
            lambda: matcher.fill_next_token_bitmask(words),
            lambda _: _unpacked(words.numpy(), len(tokens.texts)),
            matcher.accept_token,
        )

    return compiler


def _lm_format_enforcer(tokens: _Tokens) -> Compiler:
    """Its own adapter for tokenizers does not import with transformers 5."""
    import lmformatenforcer as library

    def decode(ids: list[int]) -> str:
        return b"".join(tokens.texts[id] for id in ids).decode(errors="replace").rstrip("\ufffd")

    texts = [(id, data.decode(errors="replace")) for id, data in enumerate(tokens.texts) if data]
    # The flag marks tokens that lose a space when decoded alone, which `decode` never does.
    triples = [(id, text, False) for id, text in texts]
    data = library.TokenEnforcerTokenizerData(
        triples, decode, tokens.ends, False, len(tokens.texts)
    )

    def compiler(kind: str, source: str) -> _Matcher:
        if kind == "schema":
            parser = library.JsonSchemaParser(json.loads(source))
        else:
            parser = library.RegexParser(source)
        enforcer, output = library.TokenEnforcer(data, parser), list[int]()
        allowed = np.zeros(len(tokens.texts), np.bool_)

        def bits(listed: Any) -> Bits:
            allowed[:] = False
            allowed[listed.allowed_tokens] = True
            return allowed

        def accept(token: int) -> bool:
            output.append(token)
            return bool(allowed[token] and tokens.texts[token])

        return _Matcher(lambda: enforcer.get_allowed_tokens(output), bits, accept)

    return compiler


_LIBRARIES = {
    "outlines-core": _outlines_core,
    "llguidance": _llguidance,
    "xgrammar": _xgrammar,
    "lm-format-enforcer": _lm_format_enforcer,
}


def _limit_from_now(seconds: int, size: int) -> None:
    """Importing torch takes seconds and gigabytes of addresses, which are not the user's doing."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, seconds)
    with contextlib.suppress(ImportError, ValueError, OSError):  # Windows, and macOS for memory
        import resource

        import psutil

        most = psutil.Process().memory_info().vms + size
        resource.setrlimit(resource.RLIMIT_AS, (most, resource.getrlimit(resource.RLIMIT_AS)[1]))


def measure(
    library: str,
    kind: str,
    source: str,
    texts: list[str],
    ends: list[int],
    tokenizer: str,
    output: list[int],
    seconds: int,
    size: int,
) -> dict[str, Any]:
    """The masks before each token of `output` and after the last, as far as `library` gets.

    `status` says why it got no further. `seconds` and `size` bound the work on `source`.
    """
    try:
        compiler = _LIBRARIES[library](_Tokens([*map(bytes.fromhex, texts)], ends, tokenizer))
    except Exception as error:  # the libraries have no base class in common
        return {"status": "failed", "error": str(error)}
    _limit_from_now(seconds + _GRACE, size)
    start, deadline = time.perf_counter(), time.process_time() + seconds
    matcher = compiler(kind, source)
    found: dict[str, Any] = {"status": "measured", "compile": time.perf_counter() - start}
    masks, times = list[str](), list[float]()
    try:
        for token in (None, *output):
            if time.process_time() > deadline:
                found["status"] = "too_large"
                break
            began = time.perf_counter()
            if token is not None and (token in ends or not matcher.accept(token)):
                found["status"] = "parted"
                break
            mask = matcher.mask()
            taken = time.perf_counter() - began
            packed = zlib.compress(np.packbits(matcher.bits(mask)).tobytes(), 1)
            masks.append(base64.b64encode(packed).decode())
            times.append(taken)
    except MemoryError:
        found["status"] = "too_large"
    except Exception as error:
        found |= {"status": "failed", "error": str(error)}
    return {**found, "masks": masks, "times": times}
