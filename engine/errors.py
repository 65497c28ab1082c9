"""The engine's one exception, and plain sentences for it and for pydantic's."""

from typing import NamedTuple

from pydantic import ValidationError

_NOT_NUMBERS = {
    "int_parsing": "a whole number",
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
