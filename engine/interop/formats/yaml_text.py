"""YAML, as in text-generation-webui's presets and in configuration files."""

import re
from typing import Any, ClassVar

import yaml

from engine.errors import DecodingError
from engine.interop.formats import lines, presets
from engine.interop.formats.pasted import Pasted
from engine.interop.settings import usual_name
from engine.interop.values import is_numeric
from engine.limits import LIMITS, at_most


class _Loader(yaml.SafeLoader):
    """It leaves a date as text, as JSON would have it."""

    yaml_constructors: ClassVar[Any] = {
        **yaml.SafeLoader.yaml_constructors,
        "tag:yaml.org,2002:timestamp": yaml.SafeLoader.construct_yaml_str,
    }


def read(text: str) -> Pasted | None:
    """None for text that is not a YAML object of settings, such as a list for people."""
    try:
        _check(yaml.compose(text, _Loader))
        document = yaml.load(text, _Loader)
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
    if not pasted.is_recognised:
        return None
    pasted.exact = False
    lines.take_heading(text, pasted)
    return pasted


def _check(root: yaml.Node | None) -> None:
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
