"""The base of everything that a recipe picks by its `type`: stages, strategies and the like."""

import difflib
import functools
import warnings
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import PydanticSerializationError

from engine.errors import DecodingError, quoted, validated

# The types that each family had when plug-ins could first join it. A type that was built in later
# may already be some plug-in's, so it is not listed, and that plug-in keeps it.
_RESERVED_TYPES = {
    "Stage": (
        *("temperature", "dynamic_temperature", "top_k", "top_p", "typical", "top_h", "min_p"),
        *("top_q", "epsilon", "eta", "top_n_sigma", "xtc", "penalties", "dry", "no_repeat_ngram"),
        *("mirostat", "adaptive_p", "logit_bias", "min_tokens"),
    ),
    "Strategy": (
        *("sample", "greedy", "beam", "backtrack", "contrastive_search", "contrastive_decoding"),
        "speculative",
    ),
    "Detail": ("round", "search", "rewind", "obstacle"),
    "Drafter": ("auto", "lookup", "model", "medusa", "eagle"),
    "Constraint": ("regex", "choice", "grammar", "json_schema", "json", "ban", "format"),
}


def _with_plain_errors(dump: Callable[..., Any]) -> Callable[..., Any]:
    """A field that cannot be saved says why in a `DecodingError`, which pydantic would wrap."""

    @functools.wraps(dump)
    def call(self: BaseModel, **options: Any) -> Any:
        try:
            return dump(self, **options)
        except PydanticSerializationError:
            try:  # only this way of dumping keeps the cause
                BaseModel.model_dump(self, mode="json")
            except PydanticSerializationError as error:
                if isinstance(error.__cause__, DecodingError):
                    raise error.__cause__ from None
            raise

    return call


class Frozen(BaseModel):
    """Immutable plain data. Unknown fields, NaN and infinity are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    if not TYPE_CHECKING:  # pydantic's signatures stay as they are
        model_dump = _with_plain_errors(BaseModel.model_dump)
        model_dump_json = _with_plain_errors(BaseModel.model_dump_json)


class Option(Frozen):
    """One member of a family.

    A family is a subclass with its own `registry`. A class under it joins the family by giving
    `type` a default, wherever it is defined.
    """

    registry: ClassVar[dict[str, Any]]
    _displaced: ClassVar[Any] = None  # the built-in whose type this plug-in has taken
    type: str

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        name = cls.model_fields["type"].default
        if not isinstance(name, str):
            return
        taken = cls.registry.get(name)
        # The same module may define it again: a notebook cell that is run twice does.
        if taken is not None and taken.__module__ != cls.__module__:
            if cls.is_built_in() or not taken._gives_way():
                raise DecodingError(f"The type {name!r} already belongs to {taken.__name__}.")
            warnings.warn(
                f"The type {name!r} is now built in. {cls.__name__} from {cls.__module__} takes "
                "its place; give it another type to use both.",
                stacklevel=3,  # the class statement, past pydantic's metaclass
            )
            cls._displaced = taken
        elif taken is not None:
            cls._displaced = taken._displaced
        cls.registry[name] = cls

    @classmethod
    def _gives_way(cls) -> bool:
        """Whether it is a built-in that is newer than its family's first plug-ins."""
        family = next(base.__name__ for base in cls.__mro__ if "registry" in vars(base))
        if not cls.is_built_in() or family not in _RESERVED_TYPES:
            return False
        return cls.model_fields["type"].default not in _RESERVED_TYPES[family]

    @classmethod
    def _has_fields(cls, value: Mapping[str, Any]) -> bool:
        return value.keys() <= cls.model_fields.keys()

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("engine.")

    @classmethod
    def parse(cls, value: object) -> Self:
        """The member of this family that `value` describes."""
        if isinstance(value, cls):
            return value
        names = ", ".join(cls.registry)
        if not isinstance(value, Mapping) or not isinstance(value.get("type"), str):
            raise DecodingError(f'Expected an object with a "type" ({names}); got {quoted(value)}.')
        if value["type"] not in cls.registry:
            near = difflib.get_close_matches(value["type"][:100], cls.registry, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else "A plug-in's type needs its --plugin."
            raise DecodingError(f"Unknown type {quoted(value['type'])}. {hint} Known: {names}.")
        kind = cls.registry[value["type"]]
        # What was saved with the built-in, such as a recorded example, must still open.
        if kind._displaced and kind._displaced._has_fields(value) and not kind._has_fields(value):
            kind = kind._displaced
        member: Self = kind.model_validate(value)
        return member


@validated
def parameter(
    default: Any,
    help: str,
    slider: tuple[float, float, float] | None = None,
    only: Mapping[str, tuple[Any, ...]] | None = None,
    **bounds: Any,
) -> Any:
    """A field with a line of help. `bounds` (`ge`, `le`, ...) say what is valid.

    `slider` is the useful part of that range, as (from, to, step). With `only`, such as
    `{"by": ("vote",)}`, the page shows the field only while another has one of those values.
    """
    hints: dict[str, Any] = {"slider": list(slider)} if slider else {}
    if only:
        hints["only"] = {name: list(values) for name, values in only.items()}
    extra = hints or None
    return Field(default, description=help, json_schema_extra=extra, **bounds)
