"""The generated text in a server's response."""

import json
from collections.abc import Callable
from typing import Any

from engine.errors import DecodingError
from engine.limits import LIMITS, at_most

_OPENAI_OBJECTS = ("chat.completion", "chat.completion.chunk", "text_completion")
_KOBOLD_KEYS = {"text", "finish_reason", "prompt_tokens", "completion_tokens", "logprobs"}


def read_answer(text: str) -> str:
    """The generated text in a response body or a stream of chunks. Other text is returned as it is.

    Of several answers it takes the first. Reasoning and tool calls that the server has moved out of
    the text are not put back.
    """
    if not isinstance(text, str):
        raise DecodingError(f"Expected an answer as text; got {type(text).__name__}.", "text")
    at_most(len(text), LIMITS.file_bytes, "characters of text", "text")
    stripped = text.removeprefix("\ufeff").strip()
    lines = [line.strip() for line in stripped.split("\n") if line.strip()]
    if lines and all(line.startswith(("data:", "event:", "id:", ":")) for line in lines):
        events = [line.removeprefix("data:").strip() for line in lines if line.startswith("data:")]
        chunks = [_parsed(event) for event in events if event != "[DONE]"]
        pieces = [piece for piece in map(_streamed, chunks) if piece is not None]
    else:
        whole = _parsed(stripped)
        chunks = [whole] if whole is not None else [_parsed(line) for line in lines]
        pieces = [piece for piece in map(_generated, chunks) if piece is not None]
        if len(pieces) < len(chunks):
            return text
    if not pieces:
        return text
    # Each of SGLang's own chunks repeats the text so far, unless the server is told otherwise.
    repeats = all(map(str.startswith, pieces[1:], pieces))
    return pieces[-1] if repeats and _sglang(chunks[0]) is not None else "".join(pieces)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _openai(body: Any) -> str | None:
    match body:
        case {"choices": [*choices]} if all(isinstance(choice, dict) for choice in choices):
            # A model may write an object with `choices` too, but not with these.
            is_marked = body.get("object") in _OPENAI_OBJECTS or "usage" in body
            if is_marked or any({"finish_reason", "delta"} & choice.keys() for choice in choices):
                first: dict[str, Any] = next(
                    (choice for choice in choices if not choice.get("index")), {}
                )
                return _content(first.get("message") or first.get("delta") or first.get("text"))
    match body:
        case {"choices": [{"message": {"role": "assistant"} as message}, *_]}:
            return _content(message)
        case {"object": "response", "output": [*items]}:
            messages = [item for item in items if isinstance(item, dict) and "role" in item]
            return "".join(map(_content, messages))
        case {"type": "message", "role": "assistant", "content": [*_]}:
            return _content(body)
    return None


def _content(message: Any) -> str:
    match message:
        case str(text) | {"content": str(text)} | {"text": str(text)}:
            return text
        case {"content": [*parts]}:
            texts = (part.get("text") for part in parts if isinstance(part, dict))
            return "".join(text for text in texts if isinstance(text, str))
    return ""


def _ollama(body: Any) -> str | None:
    match body:
        case {"model": str(), "done": bool(), "response": str(text)}:
            return text
        case {"model": str(), "done": bool(), "message": dict(message)}:
            return _content(message)
    return None


def _llama_cpp(body: Any) -> str | None:
    match body:
        case {"content": str(text), "stop": bool()} if {"id_slot", "tokens_predicted"} & {*body}:
            return text
    return None


def _sglang(body: Any) -> str | None:
    match body:
        case {"text": str(text), "meta_info": dict()}:
            return text
    return None


def _kobold(body: Any) -> str | None:
    match body:
        case {"results": [{"text": str(text)} as result], **rest}:
            return text if not rest and result.keys() <= _KOBOLD_KEYS else None
    return None


def _transformers(body: Any) -> str | None:
    match body:
        case {"generated_text": str(text)}:
            return text
    return None


_READERS: tuple[Callable[[Any], str | None], ...] = (
    *(_openai, _ollama, _llama_cpp, _sglang, _kobold, _transformers),
)


def _generated(body: Any) -> str | None:
    first = body[0] if isinstance(body, list) and body else body  # of a batch
    return next((text for read in _READERS if (text := read(first)) is not None), None)


def _streamed(chunk: Any) -> str | None:
    """A `data:` event. No model writes these, so their shapes need fewer marks."""
    match chunk:
        case (
            {"token": str(text) | {"text": str(text)}}
            | {"content": str(text), "stop": bool()}
            | {"type": "response.output_text.delta", "delta": str(text)}
            | {"type": "content_block_delta", "delta": {"text": str(text)}}
        ):
            return text
    return _generated(chunk)
