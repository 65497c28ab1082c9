"""Several settings over several prompts and seeds: their quality, their diversity and their cost.

A round is one prompt with one seed, under every setting. Only complete rounds are averaged, so the
settings of a sweep that was stopped are still compared on the same work.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Annotated, Any

from pydantic import Field, ValidationError

from engine.errors import DecodingError, look_up, problems, quoted, validated
from engine.limits import LIMITS, at_most
from engine.records.recipe import Recipe
from engine.records.trace import Trace
from engine.runtime.engine import Engine
from engine.samplers.rng import MAX_SEED
from engine.studies import costs, sheets
from engine.studies.answers import AUTOMATIC, AnswerKey
from engine.studies.base import Study, together
from engine.studies.gold import Gold
from engine.studies.judging import JudgedText, Sampled, diversities, summarised
from engine.studies.metrics import metrics
from engine.studies.settings import is_deterministic
from engine.studies.summary import COSTS, Summary
from engine.texts.extractors import EXTRACTORS

_AT_ONCE = 8  # prompts in a batch


@dataclass(frozen=True)
class _Batch:
    """One setting and one seed on a few prompts. Every setting gets the same batches."""

    setting: str
    seed: int
    prompts: range


@dataclass
class Sweep:
    """`rows` fills as it runs, so a sweep that is stopped still has a summary and a CSV.

    A prompt is text, or a row of `read_prompts`. A row leaves its text in `prompts`, and its
    references and answers in `golds`. `extractor` finds the answer in a text.
    """

    settings: Mapping[str, Recipe]
    prompts: Sequence[Any]
    seeds: Sequence[int]
    rows: list[Sampled] = field(default_factory=list)
    extractor: str = AUTOMATIC
    golds: list[Gold] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        given: Any = (self.settings, self.prompts, self.seeds)
        self.settings, prompts, seeds = _checked(*given)
        rows = [{"prompt": each} if isinstance(each, str) else each for each in prompts]
        for number, row in enumerate(rows, 1):
            if not isinstance(row.get("prompt"), str):
                raise DecodingError(f'Row {number} has no text under "prompt".', "prompts")
        self.prompts = [row["prompt"] for row in rows]
        self.golds = [Gold.of(row, number) for number, row in enumerate(rows, 1)]
        self.seeds = list(dict.fromkeys(seeds))
        self._answer_keys()  # so that a wrong extractor is refused before anything runs

    @property
    def planned_runs(self) -> int:
        return len(self.prompts) * sum(len(self._seeds_of(name)) for name in self.settings)

    @property
    def measures(self) -> list[str]:
        """The names of the figures that its summary can have."""
        names = ["likelihood", *COSTS]
        if len(self.seeds) > 1:
            names.append("diversity")
        if any(gold.answers for gold in self.golds):
            names += ["accuracy", "vote_accuracy"]
        if any(gold.references for gold in self.golds):
            names += ["bleu", "chrf", "rouge_l"]
        return names

    def run(self, engine: Engine) -> Study["Sweep"]:
        """Every setting on every prompt with every seed; a deterministic one with the first."""
        if not isinstance(engine, Engine):
            raise DecodingError(f"Expected an Engine; got {quoted(engine)}.", "engine")
        if not (self.settings and self.prompts and self.seeds):
            raise DecodingError("A sweep needs a setting, a prompt and a seed at least.", "sweep")
        total, done = self.planned_runs, 0
        at_most(total, LIMITS.sweep_runs, "runs", "sweep")
        yield from self._check(engine)
        for start in range(0, len(self.prompts), _AT_ONCE):
            prompts = range(len(self.prompts))[start : start + _AT_ONCE]
            if not engine.metered:  # there, no cache outlasts a call
                yield from self._read_prompts(engine, prompts, done / total)
            for batch in self._batches(prompts):
                yield from self._run(engine, batch, done / total, (done + len(prompts)) / total)
                done += len(prompts)
        return self

    def diversities(self) -> list[float | None]:
        """For each row. A text of a complete round is compared with those of complete rounds."""
        return [diversity for _, diversity in self._averaged_and_diversity()]

    def judged(self) -> list[JudgedText]:
        """Each row with its answer and its scores."""
        keys, found = self._answer_keys(), self._averaged_and_diversity()
        return [
            JudgedText.of(row, averaged, diversity, self.golds[row.prompt], keys[row.prompt])
            for row, (averaged, diversity) in zip(self.rows, found, strict=True)
        ]

    def summary(self) -> list[Summary]:
        texts = [text for text in self.judged() if text.averaged]
        return [
            summarised(name, [t for t in texts if t.row.setting == name], is_deterministic(recipe))
            for name, recipe in self.settings.items()
        ]

    def csv(self) -> str:
        """A row for each run."""
        return sheets.runs_csv(self.judged(), self.prompts, self.golds)

    def summary_csv(self) -> str:
        """A row for each setting, with its intervals."""
        return sheets.summary_csv(self.summary())

    def complete_rounds(self) -> set[tuple[int, int]]:
        """Each as a prompt's place and a seed."""
        done = {(row.setting, row.prompt, row.seed) for row in self.rows}
        once = self._deterministic()

        def has_run(setting: str, prompt: int, seed: int) -> bool:
            return (setting, prompt, self.seeds[0] if setting in once else seed) in done

        begun = {(row.prompt, row.seed) for row in self.rows}
        return {each for each in begun if all(has_run(name, *each) for name in self.settings)}

    def _averaged_and_diversity(self) -> list[tuple[bool, float | None]]:
        rounds = self.complete_rounds()
        averaged = [(row.prompt, row.seed) in rounds for row in self.rows]
        among_averaged = iter(diversities(list(compress(self.rows, averaged))))
        once = self._deterministic()
        seeds_done = Counter(prompt for prompt, _ in rounds)
        if len(once) == len(self.settings):  # then the first seed stands for them all
            seeds_done = Counter(dict.fromkeys(seeds_done, len(self.seeds)))
        found = []
        for row, is_averaged in zip(self.rows, averaged, strict=True):
            diversity = next(among_averaged) if is_averaged else None
            if row.setting in once and seeds_done[row.prompt] > 1:
                diversity = 0.0  # the other seeds would have written the same text
            found.append((is_averaged, diversity))
        return found

    def _answer_keys(self) -> list[AnswerKey | None]:
        look_up({AUTOMATIC: None, **EXTRACTORS}, self.extractor, "extractor")
        return [
            AnswerKey(gold.answers, self.extractor, number) if gold.answers else None
            for number, gold in enumerate(self.golds, 1)
        ]

    def _deterministic(self) -> set[str]:
        return {name for name, recipe in self.settings.items() if is_deterministic(recipe)}

    def _seeds_of(self, setting: str) -> Sequence[int]:
        return self.seeds[:1] if is_deterministic(self.settings[setting]) else self.seeds

    def _batches(self, prompts: range) -> Iterator[_Batch]:
        for seed in self.seeds:
            for setting in self.settings:
                if seed in self._seeds_of(setting):
                    yield _Batch(setting, seed, prompts)

    def _recipe(self, setting: str, prompt: int, seed: int) -> Recipe:
        return self.settings[setting].with_question(self.prompts[prompt]).replace(seed=seed)

    def _check(self, engine: Engine) -> Study[None]:
        """Refuse a prompt that cannot run now, and not after an hour."""
        for prompt in range(len(self.prompts)):
            for setting in self.settings:
                try:
                    engine.plan(self._recipe(setting, prompt, self.seeds[0]))
                except (DecodingError, ValidationError) as error:
                    at, message = problems(error)[0]
                    if not at.startswith(("prompt", "messages")):
                        raise
                    raise DecodingError(f"Prompt {prompt + 1}: {message}", "prompts") from None
            yield 0.0

    def _read_prompts(self, engine: Engine, prompts: range, share: float) -> Study[None]:
        recipes = [self._recipe(name, prompt, 0) for name in self.settings for prompt in prompts]
        readers = costs.prompt_readers(recipes)
        for start in range(0, len(readers), _AT_ONCE):
            yield from together(engine, readers[start : start + _AT_ONCE], share, share)

    def _run(self, engine: Engine, batch: _Batch, start: float, end: float) -> Study[None]:
        recipes = [self._recipe(batch.setting, prompt, batch.seed) for prompt in batch.prompts]
        ended: dict[int, Trace] = {}
        try:
            yield from together(engine, recipes, start, end, ended.__setitem__)
        finally:
            seconds = costs.shared_seconds({n: t.seconds for n, t in ended.items()}, len(recipes))
            for number, trace in ended.items():
                cost = {"seconds": seconds[number], "scored_tokens": costs.scored_tokens(trace)}
                run = (batch.setting, batch.prompts[number], batch.seed)
                self.rows.append(
                    Sampled(*run, trace.text, str(trace.finish), metrics(trace) | cost)
                )


@validated
def _checked(
    settings: dict[Any, Recipe],
    prompts: list[str | dict[str, Any]],
    seeds: list[Annotated[int, Field(ge=0, le=MAX_SEED)]],
) -> tuple[dict[Any, Recipe], list[str | dict[str, Any]], list[int]]:
    return settings, prompts, seeds
