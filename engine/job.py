"""One run inside the loop: its strategy's place, its record and its clock."""

import time
from dataclasses import replace

import numpy as np

from engine.models.tree import Prefill, Request, Scores
from engine.plan import Plan
from engine.steps import Pass, Split, Step
from engine.strategies.run import Move, Run
from engine.trace import Judge, Trace, count_passes, library_versions


class Job:
    def __init__(self, plan: Plan, run: Run) -> None:
        self.plan = plan
        self.run: Run | None = run  # dropped at the end, so that a finished job pins no model
        self.info = run.model.info
        self.request: Request | None = None
        self.steps: list[Step] = []
        self.timeline: list[Pass] = []
        self.cancelled = False
        self.error: BaseException | None = None
        self._rounds = plan.recipe.strategy.rounds(run)
        self._chunks: list[Scores] = []  # of a prefill that is partly read
        self._fed = 0
        self._reused = 0
        self._judge = Judge()
        self._released = 0  # characters of the text
        self._asked = 0.0  # when the strategy made its latest request
        self._drafter = (run.drafting.about, run.drafting.notes) if run.drafting else ("", ())
        self._began = time.perf_counter()
        # Swapped whole, so that another thread never sees a path and a step count that disagree.
        self._now = (plan.start, 0, 0.0)

    @property
    def done(self) -> bool:
        return self.run is None

    @property
    def reading(self) -> bool:
        return isinstance(self.request, Prefill)

    def resume(self, scores: Scores | None = None) -> None:
        """Run the strategy up to its next request, or to its end."""
        try:
            wish = self._rounds.send(scores)
            while isinstance(wish, Move):
                self._record(wish)
                if self.cancelled and not wish.path.finish:
                    return self.cancel()
                wish = next(self._rounds)
            self.request, self._asked = wish, time.perf_counter() - self._began
        except StopIteration:
            self.end()
        return None

    def _record(self, move: Move) -> None:
        seconds, new = time.perf_counter() - self._began, ""
        if move.path.finish or not move.provisional:
            new, self._released = move.path.text[self._released :], len(move.path.text)
        split = None
        if move.step.round is not None:  # all that came before its one request was drafting
            verify = self.timeline[-1].seconds
            rest = seconds - self._asked - verify
            split = Split(draft=self._asked - self._now[2], verify=verify, rest=rest)
        timed = {"text": new, "seconds": seconds, "split": split}
        self.steps.append(move.step.model_copy(update=timed))
        self._now = (move.path, len(self.steps), seconds)

    def next_chunk(self, size: int) -> Request:
        """The request for the next pass: of a prefill, at most `size` more nodes."""
        request = self.request
        assert request is not None
        if not self.reading:
            return request
        nodes = request.nodes[self._fed : self._fed + size]
        later = len(request.nodes) - self._fed - len(nodes)
        return replace(request, nodes=nodes, logits=max(0, min(len(nodes), request.wanted - later)))

    def receive(self, chunk: Request, scores: Scores, start: float, end: float, runs: int) -> None:
        """Take the scores of `chunk` from a pass that `runs` runs shared."""
        assert self.request is not None
        assert self.run is not None
        tree, self._reused = chunk.tree, self.run.reused
        self._fed += len(chunk.nodes)
        self._chunks.append(scores)
        unread = len(self.request.nodes) - self._fed
        self.timeline.append(
            Pass(
                kind="draft"
                if tree is not self.run.tree
                else "prefill"
                if self.reading
                else "decode",
                model=tree.model.info.name,
                nodes=len(chunk.nodes),
                start=start - self._began,
                seconds=end - start,
                cache_bytes=tree.memory.bytes_for(len(tree) - unread),
                runs=runs,
            )
        )
        if not unread:
            chunks, self._chunks, self._fed = self._chunks, [], 0
            self.resume(_joined(chunks))

    def cancel(self) -> None:
        path, count, _ = self._now
        stopped = path.ended("cancelled", "It was stopped.")
        self._now = (stopped, count, time.perf_counter() - self._began)
        self.end()

    def end(self, error: BaseException | None = None) -> None:
        self.error = error
        self._rounds.close()
        if self.run is not None:
            self.run.ended = True  # an error's traceback may keep it alive
            if error is None:
                self.run.close()
        self.request, self._chunks, self.run = None, [], None

    def trace(self) -> Trace:
        return self._judge.judged(self.news(0, 0))

    def news(self, first_step: int, first_pass: int) -> Trace:
        """The trace without the steps and passes before these, and with its output unjudged."""
        path, count, seconds = self._now
        recipe, context = self.plan.recipe, path.chain.context
        steps, timeline = self.steps[first_step:count], self.timeline[first_pass:]
        warnings = [*self.info.notes, *self.plan.warnings, *self._drafter[1]]
        if path.finish == "dead_end":
            warnings.append(path.why)
        if path.finish == "stop" and len(path.tokens) < len(recipe.prefix):
            warnings.append(
                f"The run stopped at forced token {len(path.tokens):,}; the rest is unused."
            )
        if path.finish and path.partial:
            left = path.partial.hex(" ").upper()
            warnings.append(
                f"The output ends inside a character; the text leaves out bytes {left}."
            )
        named = set() if first_step else {*context.prompt, *context.end_tokens}
        named.update(token for step in steps for token in step.named)
        return Trace(
            recipe=recipe,
            model=self.info,
            libraries=library_versions(),
            text=path.text,
            tokens=list(path.tokens),
            finish=path.finish,
            finish_detail=path.why,
            passes=count_passes(timeline),
            warnings=warnings,
            prompt_tokens=list(context.prompt),
            reused_tokens=self._reused,
            end_tokens=list(context.end_tokens),
            constraint=self.plan.enforcement,
            drafter=self._drafter[0],
            steps=steps,
            timeline=timeline,
            seconds=seconds,
            pieces={token: path.rules.vocabulary.piece(token) for token in sorted(named)},
        )


def _joined(chunks: list[Scores]) -> Scores:
    if len(chunks) == 1:
        return chunks[0]
    import torch

    hidden = zip(*(chunk.hidden for chunk in chunks), strict=True)
    return Scores(np.concatenate([c.logits for c in chunks]), tuple(map(torch.cat, hidden)))
