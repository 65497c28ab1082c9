"""YAML, as in text-generation-webui's presets and in configuration files."""

import re
from typing import Any, ClassVar

import yaml

from engine.errors import DecodingError, quoted
from engine.interop.formats import lines, phrases, presets
from engine.interop.formats.pasted import Entry, Pasted
from engine.interop.settings import SYSTEM_KEYS, is_harmless, usual_name
from engine.interop.values import is_numeric
from engine.limits import LIMITS, at_most

_TAG = "tag:yaml.org,2002:"
_TEXTS = (
    *("prompt", "prompts", "text", "input", "inputs", "content", *SYSTEM_KEYS, "response_prefix"),
    *("stop", "bad_words", "banned_strings", "dry_sequence_breakers", "regex", "grammar"),
)
_FROM_A_HASH = re.compile(r"[ \t]++#.*")


class _Loader(yaml.SafeLoader):
    """It leaves a date as text, as JSON would have it."""

    yaml_constructors: ClassVar[Any] = {
        **yaml.SafeLoader.yaml_constructors,
        f"{_TAG}timestamp": yaml.SafeLoader.construct_yaml_str,
    }


def read(text: str) -> Pasted | None:
    """None for text that is not a YAML object of settings, such as a list for people."""
    warnings: list[str] = []
    try:
        if (root := yaml.compose(text, _Loader)) is None:
            return None
        _check(root)
        _as_people_mean_it(root, text, warnings)
        document = _Loader("").construct_document(root)
    except DecodingError:
        raise
    except RecursionError:
        raise DecodingError("The pasted text is nested too deeply.") from None
    except (yaml.YAMLError, ValueError, KeyError, OverflowError):  # a tag such as !!int can fail
        return None
    if not isinstance(document, dict):
        return None
    pasted = presets.read({name: _overridden(value) for name, value in document.items()})
    for entry in pasted.entries:
        if is_numeric(usual_name(entry.name)) and re.search("[ ,]", str(entry.value)):
            return None  # as in "temperature: 0.6 (for code)"
        if _names_a_strategy(entry) and not re.search(r"^\s", text.strip(), re.MULTILINE):
            return None  # as in "Decoding: greedy", which the reader of lines knows
    if not pasted.is_recognised:
        return None
    pasted.warnings += warnings
    pasted.exact = False
    lines.take_heading(text, pasted)
    return pasted


def _names_a_strategy(entry: Entry) -> bool:
    if usual_name(entry.name) or is_harmless(entry.name):
        return False
    return phrases.has_a_phrase(f"{entry.name}: {entry.value}")


def _as_people_mean_it(root: yaml.Node, source: str, warnings: list[str]) -> None:
    """Undo the rules of YAML that a person who writes `name: value` does not expect."""
    waiting, seen = [("", root)], set()
    while waiting:
        key, node = waiting.pop()
        if id(node) in seen:  # through an alias
            continue
        seen.add(id(node))
        if isinstance(node, yaml.MappingNode):
            for index, (name, value) in enumerate(node.value):
                inner = str(name.value) if isinstance(name, yaml.ScalarNode) else ""
                inner = usual_name(inner) or inner
                if inner == "stop" and (stops := _stops(value, source, warnings)):
                    node.value[index] = (name, stops)
                else:
                    waiting.append((inner, value))
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(key, each) for each in node.value]
        elif _is_unquoted(node) and key in _TEXTS:
            _as_text(node, source, warnings)
        elif node.tag == f"{_TAG}int" and re.match(r"[-+]?(0\d|\d+:)", node.value):
            node.tag = f"{_TAG}str"  # it is neither octal nor in base 60


def _is_unquoted(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and node.style is None


def _as_text(node: yaml.Node, source: str, warnings: list[str]) -> None:
    """A `#` belongs to the text, unless it stands alone as it does before a comment."""
    if rest := _FROM_A_HASH.match(source, node.end_mark.index):
        if not re.match(r"\s*#\s+\S", rest[0]):
            node.value, node.tag = (node.value + rest[0]).strip(), f"{_TAG}str"
        else:
            warnings.append(
                f"{quoted(rest[0].strip(), 40)} is read as a comment. If it is part of the text "
                "before it, put the whole text in quotes."
            )
    if node.tag == f"{_TAG}bool":
        node.tag = f"{_TAG}str"


def _stops(node: yaml.Node, source: str, warnings: list[str]) -> yaml.Node | None:
    """The list for stop strings that are written on one line with no quotes."""
    if phrases.BRACKETED_TOKEN.fullmatch(source, node.start_mark.index, node.end_mark.index):
        text = source[node.start_mark.index : node.end_mark.index]
    elif _is_unquoted(node):
        _as_text(node, source, warnings)
        text = node.value
        if node.tag != f"{_TAG}str":
            return node
    else:
        return None
    texts = phrases.stop_strings(text, warnings)
    return yaml.SequenceNode(f"{_TAG}seq", [yaml.ScalarNode(f"{_TAG}str", each) for each in texts])


def _check(root: yaml.Node) -> None:
    """Refuse a key that is given twice, and aliases that would multiply as they are expanded."""
    waiting, count = [root], 0
    while waiting:
        node = waiting.pop()
        if isinstance(node, yaml.MappingNode):
            keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
            _refuse_repeats(keys)
            inner = [each for pair in node.value for each in pair]
        else:
            inner = node.value if isinstance(node, yaml.SequenceNode) else []
        count += len(inner)
        at_most(count, LIMITS.text_bytes, "values, with YAML's aliases expanded,")
        waiting += inner


def _refuse_repeats(keys: list[str]) -> None:
    seen = set()
    for key in keys:
        if key in seen and usual_name(key) not in (None, "stop"):
            raise DecodingError(f"The pasted text gives {key} twice. Keep one set of settings.")
        if key in seen:
            raise yaml.YAMLError  # the reader of lines takes a `stop` on each
        seen.add(key)


def _overridden(value: Any) -> Any:
    """TabbyAPI's presets give each value as {override: 0.8, force: false}."""
    return value["override"] if isinstance(value, dict) and "override" in value else value
