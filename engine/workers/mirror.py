"""A run in a worker, as seen from here: it pieces the trace together from the worker's news."""

import threading
from collections import deque
from collections.abc import Callable

import numpy as np

from engine.models.card import ModelInfo
from engine.models.vocabulary import Piece
from engine.plan import Plan
from engine.steps import Pass, Step
from engine.strategies.run import LogitRows
from engine.trace import Judge, Trace, count_passes, library_versions
from engine.workers.worker import Plain, lane

_Arrival = tuple[Trace, dict[int, bytes]] | BaseException


class Mirror:
    """News waits until the stream's owner asks for a step, though the worker runs ahead.

    One thread calls `order` and `receive`; any may call the rest.
    """

    def __init__(
        self, plan: Plan, info: ModelInfo, logits: LogitRows | None, send: Callable[[], None]
    ) -> None:
        self.plan, self._logits, self._send = plan, logits, send
        self.steps: list[Step] = []
        self.cancelled = False
        self.error: BaseException | None = None
        self._changed = threading.Condition()
        self._arrived: deque[_Arrival] = deque()
        self._timeline: list[Pass] = []
        self._judge = Judge()
        context = plan.start.chain.context
        named = (*context.prompt, *context.end_tokens)
        self._pieces: dict[int, Piece] = {id: plan.start.rules.vocabulary.piece(id) for id in named}
        self._now = self._newest = Trace(
            recipe=plan.recipe,
            model=info,
            libraries=library_versions(),
            text="",
            tokens=[],
            finish=None,
            finish_detail="",
            passes=0,
            warnings=[*info.notes, *plan.warnings],
            prompt_tokens=list(context.prompt),
            reused_tokens=0,
            end_tokens=list(context.end_tokens),
            constraint=plan.enforcement,
            steps=[],
            timeline=[],
            seconds=0,
            pieces={},
        )
        self._received = self._repeated = 0  # steps in all, and those that a new worker repeats
        self._earlier = 0.0  # seconds that lost workers took
        self._losses: list[str] = []

    @property
    def done(self) -> bool:
        return self.error is not None or self._now.finish is not None

    @property
    def wanted(self) -> bool:
        """Whether the worker still owes it something."""
        return not self.cancelled and self._newest.finish is None

    def order(self, again: bool) -> Plain:
        """A strategy whose state is more than its text starts over, and takes the same steps."""
        recipe, tokens = self.plan.recipe, tuple(self._newest.tokens)
        resumes = recipe.strategy.resumable and len(tokens) > len(recipe.prefix)
        self._repeated = len(tokens) if resumes else self._received
        self._earlier = self._newest.seconds
        if again:
            self._losses.append(
                f"A worker was lost after {len(tokens):,} tokens, and another went on from there."
            )
        return lane(self.plan, tokens if resumes else recipe.prefix, self._logits is not None)

    def receive(self, message: Plain) -> None:
        news, late = Trace.model_validate_json(message["news"]), self._earlier
        fresh = news.steps[self._repeated :]
        self._repeated = max(0, self._repeated - len(news.steps))
        if not fresh:
            return
        self._received += len(fresh)
        self._newest = news.model_copy(
            update={
                "recipe": self.plan.recipe,
                "warnings": news.warnings + self._losses,
                "steps": [s.model_copy(update={"seconds": s.seconds + late}) for s in fresh],
                "timeline": [p.model_copy(update={"start": p.start + late}) for p in news.timeline],
                "seconds": news.seconds + late,
            }
        )
        self.deliver((self._newest, message["logits"]))

    def deliver(self, arrival: _Arrival) -> None:
        with self._changed:
            self._arrived.append(arrival)
            self._changed.notify_all()

    def drive(self, until: Callable[[], bool]) -> None:
        if not self.cancelled:
            self._send()
        with self._changed:
            while not until():
                if self.cancelled:
                    stopped = {"finish": "cancelled", "finish_detail": "It was stopped."}
                    self._now = self._now.model_copy(update=stopped)
                    self._changed.notify_all()
                elif self._arrived:
                    self._take(self._arrived.popleft())
                else:
                    self._changed.wait()

    def _take(self, arrival: _Arrival) -> None:
        if isinstance(arrival, BaseException):
            self.error = arrival
            return
        self._now, rows = arrival
        self.steps += self._now.steps
        self._timeline += self._now.timeline
        self._pieces |= self._now.pieces
        for position, data in rows.items():
            assert self._logits is not None
            self._logits[position] = np.frombuffer(data, np.float32).copy()

    def news(self, first_step: int, first_pass: int) -> Trace:
        with self._changed:
            timeline = self._timeline[first_pass:]
            whole = {"steps": self.steps[first_step:], "pieces": dict(sorted(self._pieces.items()))}
            return self._now.model_copy(
                update={**whole, "timeline": timeline, "passes": count_passes(timeline)}
            )

    def trace(self) -> Trace:
        return self._judge.judged(self.news(0, 0))
