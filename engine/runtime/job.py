"""One run inside the scheduler: its strategy's place, its requests and its clock."""

import time
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from engine.accounts import active_claim
from engine.constraints.budget import QUICK_SECONDS, Budget
from engine.constraints.mask import Mask
from engine.decoding.path import Path
from engine.decoding.run import Move, Run
from engine.errors import DecodingError, quoted
from engine.limits import LIMITS
from engine.models.tree import Prefill, Request, Scores, Tree
from engine.records.steps import Pass, Split
from engine.runtime.plan import Plan
from engine.runtime.trace_builder import STOPPED, Status, TraceBuilder

_SECONDS_A_TEXT = 0.01  # added to a step's budget for masks, for each beam or particle
_REST = 4  # a run whose masks were slow gives way for this many times as long
_CACHE_GROWTH = 1.5  # a KV cache may allocate this many times what it holds
_TAKEN_BACK = (
    "The strategy took back text from a step that was not provisional, so the text of the steps "
    "does not join up to the output."
)


@dataclass
class Pending:
    """A request that is being served. A prefill may take several passes."""

    request: Request
    chunks: list[Scores] = field(default_factory=list)
    served: int = 0  # nodes

    @property
    def unserved(self) -> int:
        return len(self.request.nodes) - self.served

    def next_chunk(self, size: int) -> Request:
        """The request for the next pass: of a prefill, at most `size` more nodes."""
        request = self.request
        if not isinstance(request, Prefill):
            return request
        nodes = request.nodes[self.served : self.served + size]
        later = self.unserved - len(nodes)
        return replace(request, nodes=nodes, logits=max(0, min(len(nodes), request.wanted - later)))


class Job:
    def __init__(self, plan: Plan, run: Run) -> None:
        self.plan = plan
        self.run: Run | None = run  # dropped at the end, so that a finished job pins no model
        self.info = run.model.info
        self.pending: list[Pending] = []  # what the strategy is waiting for
        self.prefill: Prefill | None = None  # a prompt that it has asked for, until it is resumed
        self.claim = active_claim()
        self.started = False
        self.served_at = 0.0  # when it last took part in a turn
        self.is_search = plan.recipe.strategy.parallel_texts > 1
        self.cancelled = False
        self.error: BaseException | None = None
        self._rounds = plan.recipe.strategy.rounds(run)
        if not isinstance(self._rounds, Generator):
            raise DecodingError("A strategy's `rounds` must be a generator.", "strategy")
        self._answer: Scores | list[Scores] | None = None  # that the strategy has yet to be sent
        self._wants_list = False  # whether the strategy yielded a tuple of requests
        self._path = plan.start
        self._streamed = ""
        self._asked = 0.0  # when the strategy made its latest request
        self.rests_until = 0.0  # by `time.perf_counter`; until then other runs go first
        self._masks = Budget()  # for one step
        self._masks.seconds += _SECONDS_A_TEXT * plan.recipe.strategy.parallel_texts
        self._began = time.perf_counter()
        self.builder = TraceBuilder(plan, self._status(run, seconds=0.0))

    @property
    def done(self) -> bool:
        return self.run is None

    @property
    def nodes(self) -> int:
        """How many it asks of the next pass. A prompt counts as two, since its chunks shrink."""
        return sum(2 if isinstance(e.request, Prefill) else e.unserved for e in self.pending)

    @property
    def nbytes(self) -> int:
        """Its memory, about: what its longest text will take, or what its search has come to."""
        if (run := self.run) is None:
            return 0
        cache, longest = run.tree.cache, len(run.prompt) + self.plan.start.room
        held = max(cache.nbytes, int(_CACHE_GROWTH * cache.bytes_for(longest)))
        if self.is_search and run.logits is not None:  # rows are kept for the texts not on show
            rows = max(0, len(run.tree) - len(run.prompt))
            held += min(LIMITS.logit_bytes, 4 * run.model.spec.width * rows)
        return held

    def resume(self) -> None:
        """Run the strategy up to its next request, or to its end.

        If its masks are slow it stops after a step, and then rests, so that others hardly wait.
        """
        answer, self._answer, self.prefill = self._answer, None, None
        self.started, self._masks.used = True, 0.0
        with self.claim.active(), self._masks.active():
            self._resume(answer)
        if self._masks.used > QUICK_SECONDS:
            self.rests_until = time.perf_counter() + _REST * self._masks.used

    def _resume(self, answer: Any) -> None:
        try:
            yielded: Any = self._rounds.send(answer)
            while isinstance(yielded, Move):
                move, yielded = yielded, None
                assert self.run is not None
                self.run.show(move.path)
                # A finished text that is provisional ends the run only if nothing follows it.
                if move.provisional and move.path.finish:
                    if (yielded := next(self._rounds, None)) is None:
                        self._record(move)
                        return self.end()
                    move = replace(move, path=replace(move.path, finish=None, why=""))
                self._record(move)
                if self.cancelled and not move.path.finish:
                    return self.cancel()
                if self._masks.used > QUICK_SECONDS and not (yielded or move.path.finish):
                    return None
                yielded = yielded or next(self._rounds)
        except StopIteration:
            if not self._path.finish:
                return self.cancel("The strategy returned before its text had ended.")
            return self.end()
        self._wants_list = isinstance(yielded, tuple)
        requests = yielded if isinstance(yielded, tuple) else (yielded,)
        if not requests or not all(isinstance(request, Request) for request in requests):
            raise DecodingError(
                f"The strategy yielded {quoted(yielded)}. Use `yield run.step(...)`, and "
                "`yield from` for prefill, forward and read."
            )
        limit = LIMITS.search_tokens
        if self.is_search and limit and any(len(each.tree) > limit for each in requests):
            raise DecodingError(
                f"This run's texts hold more than the limit of {limit:,} tokens between them. "
                "Ask for fewer texts, or shorter ones."
            )
        self.pending, self._asked = [Pending(request) for request in requests], self._elapsed()
        self.prefill = next((each for each in requests if isinstance(each, Prefill)), None)
        return None

    def receive(
        self, pending: Pending, chunk: Request, scores: Scores, span: tuple[float, float], runs: int
    ) -> None:
        """Take the scores of `chunk`, from a pass that `runs` runs shared during `span`."""
        pending.served += len(chunk.nodes)
        pending.chunks.append(scores)
        tree, (start, end) = chunk.tree, span
        self.builder.timeline.append(
            Pass(
                kind=self._kind(chunk),
                model=tree.model.info.name,
                nodes=len(chunk.nodes),
                start=start - self._began,
                seconds=end - start,
                cache_bytes=tree.cache.bytes_for(len(tree) - pending.unserved),
                runs=runs,
            )
        )
        if not any(each.unserved for each in self.pending):
            answers, self.pending = [Scores.joined(each.chunks) for each in self.pending], []
            self._answer = answers if self._wants_list else answers[0]

    def encode(self, tree: Tree) -> None:
        """Have an encoder read the source of `tree`, in a pass of its own."""
        start = self._elapsed()
        tree.model.encode(tree)
        self.builder.timeline.append(
            Pass(
                kind="encode",
                model=tree.model.info.name,
                nodes=len(tree.source),
                start=start,
                seconds=self._elapsed() - start,
                cache_bytes=tree.cache.bytes_for(0),
            )
        )

    def cancel(self, why: str = STOPPED) -> None:
        if self.run is not None:
            self._path = self._path.ended("cancelled", why)
            self.builder.update(self._status(self.run, self._elapsed()))
        self.end()

    def end(self, error: BaseException | None = None) -> None:
        self.error = error
        self._rounds.close()
        if self.run is not None:
            self.run.ended = True  # an error's traceback may keep it alive
            if error is None:
                with self.claim.active():
                    self.run.close()
            else:
                self.run.prefix_cache.trim()
        self.pending, self._answer, self.prefill, self.run = [], None, None, None

    def _elapsed(self) -> float:
        return time.perf_counter() - self._began

    def _kind(self, request: Request) -> Literal["prefill", "decode", "draft"]:
        if self.run is None or request.tree is not self.run.tree:
            return "draft"
        return "prefill" if isinstance(request, Prefill) else "decode"

    def _record(self, move: Move) -> None:
        assert self.run is not None
        self._path = move.path
        streams, new_text = move.path.finish or not move.provisional, ""
        if (
            streams
            and not move.path.text.startswith(self._streamed)
            and _TAKEN_BACK not in self.run.warnings
        ):
            self.run.warnings.append(_TAKEN_BACK)
        status = self._status(self.run, self._elapsed())
        if streams:
            new_text, self._streamed = status.text[len(self._streamed) :], status.text
        split = None
        if move.step.detail and move.step.detail.verifies_draft:
            verify = self.builder.timeline[-1].seconds
            draft = (
                self._asked - self.builder.status.seconds
            )  # all that came before its last request
            split = Split(draft=draft, verify=verify, rest=status.seconds - self._asked - verify)
        timed = {"text": new_text, "seconds": status.seconds, "split": split}
        self.builder.update(status, [move.step.model_copy(update=timed)])

    def _status(self, run: Run, seconds: float) -> Status:
        path, drafter_notes = self._path, run.drafting.notes if run.drafting else ()
        return Status(
            model=self.info,
            warnings=[
                *self.info.notes,
                *self.plan.warnings,
                *drafter_notes,
                *run.warnings,
                *_ending_warnings(path, len(run.forced)),
            ],
            text=path.text,
            tokens=path.tokens,
            finish=path.finish,
            finish_detail=path.why,
            reused_tokens=run.reused,
            drafter=run.drafting.about if run.drafting else "",
            seconds=seconds,
        )


def _ending_warnings(path: Path, forced: int) -> list[str]:
    warnings = []
    if path.finish == "dead_end":
        warnings.append(path.why)
        mask = path.chain.stages[0] if path.chain.masked else None
        if isinstance(mask, Mask) and (lacking := mask.lacking(path.chain.context)):
            warnings.append(lacking)
    if path.finish == "stop" and len(path.tokens) < forced:
        warnings.append(
            f"The run stopped at token {len(path.tokens):,} of the text that it was to go on from; "
            "the rest is unused."
        )
    if path.finish and path.partial:
        left = path.partial.hex(" ").upper()
        warnings.append(f"The output ends inside a character; the text leaves out bytes {left}.")
    return warnings
