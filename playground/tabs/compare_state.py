"""What the browser holds for the Compare tab."""

from typing import Literal

from pydantic import Field

from engine.extend import Frozen
from playground.components import many
from playground.components.lanes import Lane

EngineName = Literal["transformers", "llama.cpp", "vllm", "ollama"]


class Kept(Frozen):
    """A result that the server holds."""

    id: str
    about: str


class CompareState(Frozen):
    lanes: tuple[Lane, ...] = Field(min_length=1, max_length=64)
    runs: tuple[str, ...] = Field(max_length=64)
    names: tuple[str, ...] = ()  # of the lanes when they ran
    lane: int = Field(0, ge=0)
    stage: int = Field(-1, ge=-1)
    cursor: int = Field(0, ge=0)
    pasting: bool = False
    pasted: str = ""
    read_as: EngineName | None = None
    export: EngineName = "llama.cpp"
    count: Literal[4, 8, 16] = 8
    answer: str = "last number"
    vary: str = many.LANES
    values: str = "0.5, 1, 1.5"
    seeds: Literal[2, 4, 8, 16] = 4
    prompts: tuple[str, ...] = ()
    samples: Kept | None = None
    sweep: Kept | None = None

    @property
    def selected(self) -> int:
        return min(self.lane, len(self.lanes) - 1)
