"""A place in the browser's state, checked against the pydantic model that describes it."""

import functools
from dataclasses import dataclass, field
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from engine.options import Option


@dataclass(frozen=True)
class Path:
    """`RECIPE / "chain" / 0` names the first stage. A step that the state lacks is an error."""

    text: str
    kind: Any = field(compare=False)  # the annotation of the value there

    def __truediv__(self, step: str | int) -> "Path":
        try:
            return Path(f"{self.text}.{step}".lstrip("."), _inside(self.kind, step))
        except LookupError:
            raise LookupError(f"The state has no {step!r} in {self.text!r}.") from None

    def __str__(self) -> str:
        return self.text

    def as_json(self) -> str:
        return self.text

    @property
    def field(self) -> str:
        """The name that an error in this place is reported under."""
        return self.text.partition(".")[2]


@functools.lru_cache(4096)
def _inside(kind: Any, step: str | int) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Annotated, Union, UnionType):
        return _inside(next(each for each in arguments if each is not NoneType), step)
    # The fields of a stage or a strategy depend on its type, and the browser checks those.
    if kind is Any or (isinstance(kind, type) and issubclass(kind, Option)):
        return Any
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return kind.model_fields[str(step)].annotation
    if origin is dict:
        return arguments[1]
    if origin in (tuple, list) and isinstance(step, int):
        return arguments[0]
    raise LookupError(step)
