"""What a `RemoteEngine` and a worker say to each other.

They are plain dicts of text, bytes and numbers, so that any transport can carry them. Records go as
JSON, because a worker's plug-in classes are not the same objects as ours.
"""

from typing import final

from typing_extensions import TypedDict


class Lane(TypedDict):
    """One run."""

    recipe: str
    prompt: list[int]
    replies: list[bytes]  # the constraint as it was compiled, so that the worker starts no child
    logits: bool  # whether to send them back


@final
class LoadOrder(TypedDict):
    load: str  # a model's name


@final
class RunOrder(TypedDict):
    lanes: list[Lane]  # runs that share their passes


@final
class Loaded(TypedDict):
    info: str  # a `ModelInfo`


@final
class Failed(TypedDict):
    """An error goes as a value, since across a boundary an exception may lose its words."""

    error: tuple[str, str]  # the message and the field


@final
class Delta(TypedDict):
    """What one lane has done since its last message."""

    lane: int
    news: str  # a `Trace` that holds only the new steps and passes
    logits: dict[int, bytes]  # float32 rows for the positions that those steps wrote


WorkOrder = LoadOrder | RunOrder
Message = Loaded | Failed | Delta
