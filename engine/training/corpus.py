"""The model's answers on disk, in shards, so that an interrupted run loses little."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from engine.errors import DecodingError
from engine.files import parse_json, read_text
from engine.models.hub import Progress
from engine.training.writer import Answer, Writer

_SHARD_TOKENS = 8192
_HELD_OUT = 20  # every 20th answer is never trained on


@dataclass(frozen=True)
class Corpus:
    """Answers end to end, as in `Answer`. `number` says which answer a row belongs to."""

    number: Tensor
    tokens: Tensor
    hidden: Tensor
    top_tokens: Tensor
    top_logits: Tensor

    @property
    def held_out(self) -> Tensor:
        return self.number % _HELD_OUT == 0

    @property
    def written(self) -> Tensor:
        """Whether a row is of an answer, and not of its prompt."""
        return _written(self.top_logits)

    def ahead(self, rows: Tensor, distance: int) -> tuple[Tensor, Tensor]:
        """The rows that lie `distance` later, and whether each is still in the same answer."""
        later = (rows + distance).clamp(max=len(self.tokens) - 1)
        return later, (self.number[later] == self.number[rows]) & (later == rows + distance)


def _written(top_logits: Tensor) -> Tensor:
    return top_logits[:, 0].isfinite()


def gather(
    folder: Path,
    writer: Writer,
    identity: dict[str, Any],
    tokens: int,
    rows: int,
    progress: Progress,
) -> Corpus:
    """At least `tokens` tokens: what `folder` holds, and what is still to write."""
    _claim(folder, identity)
    shards, done, count = sorted(folder.glob("shard-*.safetensors")), set(), 0
    for shard in shards:
        with safe_open(shard, "pt") as file:
            done.update(file.get_tensor("number").unique().tolist())
            count += int(_written(file.get_tensor("top_logits")).sum())

    pending: list[Answer] = []

    def save() -> None:
        shards.append(folder / f"shard-{len(shards):05}.safetensors")
        _save(pending, shards[-1])
        pending.clear()

    todo = (number for number in itertools.count() if number not in done)
    wanted = itertools.takewhile(lambda _: count < tokens, todo)
    for answer in writer.answers(wanted, rows):
        pending.append(answer)
        count += int(_written(answer.top_logits).sum())
        progress(f"Writing: {count:,} of {tokens:,} tokens", min(1, count / tokens))
        if sum(len(each.tokens) for each in pending) >= _SHARD_TOKENS:
            save()
    if pending:
        save()
    parts = [load_file(shard) for shard in shards]
    return Corpus(*(torch.cat([part[field.name] for part in parts]) for field in fields(Corpus)))


def _claim(folder: Path, identity: dict[str, Any]) -> None:
    """Refuse to mix answers that were written with other settings."""
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / "corpus.json"
    if not record.exists():
        record.with_suffix(".part").write_text(json.dumps(identity, indent=2))
        record.with_suffix(".part").replace(record)
    earlier = parse_json(read_text(record), str(record))
    if bool(earlier.get("layers")) != bool(identity.get("layers")):
        raise DecodingError(f"{folder} holds data for another kind of heads. Name another --work.")
    if other := [key for key in identity if earlier.get(key) != identity[key]]:
        raise DecodingError(
            f"{folder} holds data made with another {other[0]} ({earlier.get(other[0])}). "
            "Use the same settings to resume, or name another --work folder."
        )


def _save(answers: Sequence[Answer], path: Path) -> None:
    tensors = {f.name: torch.cat([getattr(a, f.name) for a in answers]) for f in fields(Answer)[1:]}
    tensors["number"] = torch.cat([torch.full_like(a.tokens, a.number) for a in answers])
    save_whole(tensors, path)


def save_whole(
    tensors: dict[str, Tensor], path: Path, metadata: dict[str, str] | None = None
) -> None:
    """Write under another name first, so that an interruption leaves no half of a file."""
    unfinished = path.with_suffix(".part")
    save_file(
        {name: t.detach().cpu().contiguous() for name, t in tensors.items()}, unfinished, metadata
    )
    unfinished.replace(path)
