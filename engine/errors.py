"""The engine's one exception, and plain sentences for it and for pydantic's."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple, ParamSpec, TypeVar

from pydantic import ConfigDict, ValidationError, validate_call

P = ParamSpec("P")
T = TypeVar("T")

_NOT_NUMBERS = {
    "int_parsing": "a whole number",
    "int_parsing_size": "a smaller whole number",
    "int_from_float": "a whole number",
    "float_parsing": "a number",
}


class DecodingError(ValueError):
    """Input that the engine refuses, or a run that cannot go on. `field` is the one at fault."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class Problem(NamedTuple):
    """What is wrong, and where: `field` is a dotted path such as `chain.1.p`, or empty."""

    field: str
    message: str


def validated(function: Callable[P, T]) -> Callable[P, T]:
    """Have pydantic check a public function's arguments against their annotations."""
    signature = inspect.signature(function)
    variadic = inspect.getfullargspec(function).varkw or ""

    @functools.cache  # on the first call, so that importing the engine builds no schemas
    def checking() -> Callable[..., T]:
        return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        # By keyword, so that an error names the argument and not its position.
        bound = signature.bind(*args, **kwargs).arguments
        receiver = [bound.pop(name) for name in ("self", "cls") if name in bound]
        rest = bound.pop(variadic, {})
        return checking()(*receiver, **bound, **rest)

    return call


@contextmanager
def in_field(field: str) -> Iterator[None]:
    """A `DecodingError` that is raised inside comes out as one about `field`."""
    try:
        yield
    except DecodingError as error:
        raise DecodingError(str(error), field) from None


def look_up(table: Mapping[str, T], name: Any, field: str) -> T:
    """`table[name]`, or an error that lists the names."""
    if not isinstance(name, str) or name not in table:
        known = ", ".join(table)
        raise DecodingError(f"Unknown {field} {quoted(name)}. Choose from: {known}.", field)
    return table[name]


@validated
def problems(error: DecodingError | ValidationError) -> list[Problem]:
    """Each fault in `error`, naming the field, the value and what is allowed."""
    if isinstance(error, DecodingError):
        return [Problem(error.field, str(error))]
    found = []
    for fault in error.errors():
        field = ".".join(map(str, fault["loc"]))
        if fault["type"] == "value_error":
            message = str(fault["ctx"]["error"])
        elif fault["type"] == "extra_forbidden":
            message = "There is no such field."
        elif fault["type"] in _NOT_NUMBERS:
            message = f"Expected {_NOT_NUMBERS[fault['type']]}; got {quoted(fault['input'])}."
        elif fault["type"] == "missing":
            message = "This field is required."
        else:
            message = f"{fault['msg']}; got {quoted(fault['input'])}."
        found.append(Problem(field, message))
    return found


def quoted(value: object, width: int = 60) -> str:
    """A user's value, short enough for a message."""
    text = repr(value)
    return text if len(text) <= width else text[: width - 1] + "…"
