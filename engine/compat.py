"""The alias table: every released name that has moved or been renamed, and what it is now.

Programs that use these keep working. The project's own code uses only the present names.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

# `from engine import NAME`
EXPORTS = {
    "ASSETS": "engine.assets:ASSETS",
    "Automaton": "engine.constraints:Automaton",
    "Check": "engine.constraints:Check",
    "Compiled": "engine.constraints:Compiled",
    "Constraint": "engine.constraints:Constraint",
    "Diagram": "engine.constraints:Diagram",
    "Edge": "engine.constraints:Edge",
    "Language": "engine.constraints:Language",
    "Mask": "engine.constraints:Mask",
    "Parser": "engine.constraints:Parser",
    "Validity": "engine.constraints:Validity",
    "Walk": "engine.constraints:Walk",
    "Move": "engine.decoding.run:Move",
    "train_command": "engine.drafters:train_command",
    "Context": "engine.extend:Context",
    "Criterion": "engine.extend:Criterion",
    "Draft": "engine.extend:Draft",
    "Drafter": "engine.extend:Drafter",
    "Drafting": "engine.extend:Drafting",
    "Frozen": "engine.extend:Frozen",
    "Guess": "engine.extend:Guess",
    "Outcome": "engine.extend:Outcome",
    "Row": "engine.extend:Row",
    "Stage": "engine.extend:Stage",
    "Strategy": "engine.extend:Strategy",
    "parameter": "engine.extend:parameter",
    "softmax": "engine.extend:softmax",
    "decoded": "engine.files:decoded",
    "parse_json": "engine.files:parse_json",
    "Problem": "engine.errors:Problem",
    "ENGINES": "engine.interop:ENGINES",
    "Exported": "engine.interop:Exported",
    "Imported": "engine.interop:Imported",
    "under": "engine.interop:under",
    "share_one_heap": "engine.memory:share_one_heap",
    "Card": "engine.models:ModelSpec",
    "ModelInfo": "engine.models:ModelInfo",
    "common_length": "engine.models:common_length",
    "Option": "engine.options:Option",
    "DraftNode": "engine.records:DraftNode",
    "Finalist": "engine.records:Finalist",
    "Hypothesis": "engine.records:Hypothesis",
    "Pass": "engine.records:Pass",
    "Round": "engine.records:Round",
    "Search": "engine.records:Search",
    "Split": "engine.records:Split",
    "Terms": "engine.records:Terms",
    "known_version": "engine.records:known_version",
    "Front": "engine.remote:RemoteEngine",
    "serve": "engine.remote:serve",
    "Column": "engine.samplers:Column",
    "Table": "engine.samplers:Table",
    "percent": "engine.samplers:percent",
    "tabulate": "engine.samplers:tabulate",
    "Beam": "engine.strategies:Beam",
    "RuleName": "engine.strategies:RuleName",
    "Speculative": "engine.strategies:Speculative",
    "DEFINITIONS": "engine.studies:DEFINITIONS",
    "DIVERSITY": "engine.studies:DIVERSITY",
    "EXTRACTORS": "engine.studies:EXTRACTORS",
    "Parting": "engine.studies:Parting",
    "Point": "engine.studies:Point",
    "Race": "engine.studies:Race",
    "Reliability": "engine.studies:Reliability",
    "Samples": "engine.studies:Samples",
    "Study": "engine.studies:Study",
    "Summary": "engine.studies:Summary",
    "Tally": "engine.studies:Tally",
    "as_text": "engine.studies:as_text",
    "unconstrained": "engine.studies:unconstrained",
    "Piece": "engine.vocabulary:Piece",
    "Vocabulary": "engine.vocabulary:Vocabulary",
    "visible": "engine.vocabulary:visible",
}
# Attributes and methods, by class
MEMBERS = {
    "engine.runtime.engine:Engine": {"card": "spec", "shelf": "registry", "supplies": "resources"},
    "engine.runtime.stream:Stream": {"news": "delta"},
    "engine.decoding.run:Run": {"prefixes": "prefix_cache"},
    "engine.drafters.base:DraftRequest": {"luck": "stream"},
    "engine.drafters.base:Resources": {"alone": "exclusive", "shelf": "registry"},
    "engine.models.registry:ModelRegistry": {
        "card": "spec",
        "card_at_hand": "loaded_spec",
        "model_at_hand": "loaded_model",
        "prefixes": "prefix_cache",
    },
    "engine.models.tree:Model": {"card": "spec", "grow": "forward", "new_memory": "new_cache"},
    "engine.models.tree:Node": {"sees": "visible_slots"},
    "engine.models.tree:Tree": {"memory": "cache"},
    "engine.models.backends.server:Server": {"card": "spec"},
}
# Keyword arguments, in any method of a class or of its built-in subclasses
KEYWORDS = {
    "engine.decoding.strategy:Strategy": {"supplies": "resources"},
    "engine.drafters.base:Drafter": {"supplies": "resources"},
    "engine.drafters.base:Drafting": {"order": "request", "timeless": "deterministic"},
    "engine.runtime.plan:Plan": {"card": "spec"},
    "engine.runtime.stream:Stream": {"loop": "scheduler"},
}


def released(name: str) -> Any:
    if name not in EXPORTS:
        raise AttributeError(f"module 'engine' has no attribute {name!r}")
    return resolve_name(EXPORTS[name])


def keep_former_names() -> None:
    for place, renamed in MEMBERS.items():
        for former, present in renamed.items():
            setattr(resolve_name(place), former, _Alias(present))
    for place, renamed in KEYWORDS.items():
        for kind in _with_subclasses(resolve_name(place)):
            for name, member in list(vars(kind).items()):
                if isinstance(member, classmethod):
                    setattr(kind, name, classmethod(_taking(renamed, member.__func__)))
                elif inspect.isfunction(member):
                    setattr(kind, name, _taking(renamed, member))


class _Alias:
    """Another name for an attribute or a method."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        return (
            getattr(owner, self._name, self) if instance is None else getattr(instance, self._name)
        )

    def __set__(self, instance: Any, value: Any) -> None:
        setattr(instance, self._name, value)


def _with_subclasses(kind: type[Any]) -> Iterator[type[Any]]:
    yield kind
    for subclass in kind.__subclasses__():
        yield from _with_subclasses(subclass)


def _taking(renamed: Mapping[str, str], method: Callable[..., Any]) -> Callable[..., Any]:
    """`method`, which also takes the former names of its parameters."""
    if not set(renamed.values()) & inspect.signature(method).parameters.keys():
        return method

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return method(*args, **{renamed.get(key, key): value for key, value in kwargs.items()})

    vars(call)["renamed_keywords"] = renamed
    return call
