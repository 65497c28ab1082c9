"""Work on the model that is done once, however many visitors ask for it."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import closing, contextmanager
from contextvars import copy_context
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakSet, WeakValueDictionary

from engine import Engine, Stream, accounts
from engine.accounts import Account, Claim, Withdrawn, active_claim
from playground.runs.queue import AdmissionQueue

T = TypeVar("T")
FRESH_SECONDS = 600  # for which a result is given to others who ask for the same
_KEPT_ANSWERS = 16
_ASIDE_SECONDS = 1.5  # without a turn, after which a visitor is told that their job is set aside


class Stopped(Exception):
    """The visitor stopped a job that has nothing to show until its end."""


def waiting_message(place: int) -> str:
    return f"Waiting: you are number {place} in the queue"


def aside_message(claim: Claim) -> str:
    """Empty unless the scheduler has been serving others for a while."""
    if claim.place and accounts.now() - claim.served_at > _ASIDE_SECONDS:
        return f"Paused: you are number {claim.place} in the queue"
    return ""


class Follower(Protocol):
    claim: Claim
    stopped: bool
    woken: threading.Event


class Work(Generic[T]):
    """It has a thread of its own, and goes on for as long as any of its followers wants it.

    `produce` yields what there is to show, and the last of that is the result.
    """

    def __init__(self, produce: "Produce[T]", lock: "threading.RLock") -> None:
        self.claim = Claim(active_claim().account)
        self.message = ""
        self.share: float | None = None
        self.latest: T | None = None
        self.unfinished: Any = None  # an answer that is being filled in, for those who stop early
        self.error: Exception | None = None
        self.done = False
        self.streams: list[Stream] = []  # a Stop cancels these, and withdraws any other runs
        self.followers: list[Follower] = []
        self.given_to: WeakSet[Account] = WeakSet()
        self.began = accounts.now()
        self._produce: Produce[T] | None = produce
        self._lock = lock  # of its followers
        self._unwanted = False

    @property
    def stopped(self) -> bool:
        """Once it is true, nobody can join any more."""
        with self._lock:
            if not self.done and all(follower.stopped for follower in self.followers):
                self._unwanted = True
            return self._unwanted

    @property
    def status(self) -> tuple[str, float | None]:
        return aside_message(self.claim) or self.message, self.share

    def progress(self, message: str, share: float | None = None) -> None:
        self.message, self.share = message, share

    def charge_the_least_served(self) -> None:
        """So a newcomer who joins a busy visitor's work does not wait in that visitor's place."""
        theirs, at = [follower.claim.account for follower in self.followers], accounts.now()
        self.claim.account = min(theirs, key=lambda each: each.used(at), default=self.claim.account)

    def stop_if_unwanted(self) -> None:
        if self.stopped and not self.done:
            for stream in (streams := self.streams[:]):
                stream.cancel()
            self.claim.withdrawn = not streams

    def begin(self, queue: AdmissionQueue) -> None:
        # With this context, in which ZeroGPU finds the visitor.
        threading.Thread(target=copy_context().run, args=[self._run, queue], daemon=True).start()

    def _run(self, queue: AdmissionQueue) -> None:
        assert self._produce is not None
        try:
            with self.claim.active(), queue.turn(self._wait), closing(self._produce(self)) as made:
                self.claim.served_at = accounts.now()
                for self.latest in made:
                    self._wake()
        except (Stopped, Withdrawn):
            self._unwanted = True
        except Exception as error:
            self.error = error
        finally:
            self._unwanted = self.stopped
            self.done = True
            self._produce, self.streams = None, []  # a result that is kept must not pin these
            self._wake()

    def _wait(self, place: int) -> None:
        if self.stopped:
            raise Stopped
        self.progress(waiting_message(place))

    def _wake(self) -> None:
        for follower in self.followers[:]:
            follower.woken.set()


Produce = Callable[[Work[T]], Generator[T, None, None]]


class SharedWork:
    """The work under way, and results for as long as something else holds them."""

    def __init__(self, engine: Engine) -> None:
        self._metered = engine.metered
        # No scheduler of ours orders ZeroGPU's calls, and each ends within a minute.
        self._queue = AdmissionQueue(overtaking=not engine.metered)
        # A slow server must not keep the visitors of other models waiting.
        self._server_queues = {name: AdmissionQueue() for name in engine.registry.servers}
        self._works: WeakValueDictionary[Hashable, Work[Any]] = WeakValueDictionary()
        self._kept: deque[Work[Any]] = deque(maxlen=_KEPT_ANSWERS)
        self._lock = threading.RLock()

    def queue_for(self, model: str) -> AdmissionQueue:
        return self._server_queues.get(model, self._queue)

    @contextmanager
    def following(
        self,
        follower: Follower,
        key: Hashable | None,
        model: str,
        produce: Produce[T],
    ) -> Iterator[Work[T]]:
        """The work that `key` names. If there is none to be had, or no key, `produce` does it."""
        account = active_claim().account
        with self._lock:
            work = self._works.get(key)
            if is_new := work is None or not self._can_serve(work, account):
                work = Work(produce, self._lock)
                if key is not None:
                    self._works[key] = work
            assert work is not None
            work.followers.append(follower)
            work.given_to.add(account)
            work.charge_the_least_served()
        try:
            if is_new:
                work.begin(self.queue_for(model))
            yield work
        finally:
            with self._lock:
                work.followers[:] = [each for each in work.followers if each is not follower]
                work.charge_the_least_served()
            work.stop_if_unwanted()

    def keep(self, work: Work[Any]) -> None:
        """Hold a small result for a while, for those who come later."""
        with self._lock:
            if work not in self._kept:
                self._kept.append(work)

    def withhold(self, work: Work[Any]) -> None:
        """Give its result to nobody who comes later."""
        with self._lock:
            for key in [key for key, each in self._works.items() if each is work]:
                del self._works[key]

    def _can_serve(self, work: Work[Any], account: Account) -> bool:
        if work.stopped or work.error or accounts.now() - work.began > FRESH_SECONDS:
            return False
        # Whoever asks a second time wants it run again. And a quota that runs out midway
        # must not fail the visitors who have their own.
        return account not in work.given_to and (work.done or not self._metered)
