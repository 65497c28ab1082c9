"""Which runs take part in the next turn: those of the visitors who have had the least so far.

This is least-attained-service scheduling. A short job goes before long ones without saying that it
is short, and long jobs get equal time, however many runs, beams or particles each has.
"""

from collections.abc import Iterator, Sequence

from engine import accounts
from engine.accounts import PROGRAM, Account
from engine.limits import LIMITS
from engine.runtime.job import Job

# Accounts within this much of the least served share its passes, since a wide pass is cheaper.
SLACK_SECONDS = 0.5
HEAD_START_SECONDS = 3.0  # the most that a newcomer has over all who were there
# Nodes in a turn, which a newcomer may have to wait out. One request alone may have more.
NODES_ALONE = 288
NODES_SHARED = 64


class Turn:
    """The runs of one turn, as they are chosen."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._jobs = jobs
        # Read once, because shared work may pass to another account at any moment.
        self._account = {job: job.claim.account for job in jobs}
        self._by_account: dict[Account, list[Job]] = {}
        for job, account in self._account.items():
            self._by_account.setdefault(account, []).append(job)
        self._used = _usage(list(self._by_account))
        self._nodes = 0
        self._held = sum(job.nbytes for job in jobs if job.started)
        self.chosen: list[Job] = []

    def candidates(self) -> Iterator[Job]:
        """The most deserving first. Call `take` on each before asking for the next."""
        least = None
        for account, used in self._used.items():
            jobs = self._by_account[account]
            if least is not None and used > least + SLACK_SECONDS and not self._rides_along(jobs):
                continue
            if account is not PROGRAM.account:  # if they do not all fit, they take turns
                jobs = sorted(jobs, key=lambda job: job.served_at)
            for job in jobs:
                if self._has_room(job, max(1, job.nodes)) and self._has_memory(job):
                    least = used if least is None else least
                    yield job

    def take(self, job: Job) -> None:
        """Add `job`, whose requests are known by now, if they fit."""
        if job not in self.chosen and self._has_room(job, job.nodes):
            self._nodes += job.nodes
            self.chosen.append(job)

    def close(self) -> None:
        """Note who was served, and tell the others their place."""
        at, place = accounts.now(), 0
        for job in self.chosen:
            job.served_at = job.claim.served_at = at
        served = {self._account[job] for job in self.chosen}
        for account in self._used:
            if account not in served:
                place += 1
            for job in self._by_account[account]:
                job.claim.place = 0 if account in served else place

    def _rides_along(self, jobs: Sequence[Job]) -> bool:
        """One more node costs a pass little, so a plain run need not stand still for a newcomer."""
        return len(jobs) == jobs[0].nodes == 1 and len(self.chosen) < LIMITS.running_jobs

    def _has_room(self, job: Job, nodes: int) -> bool:
        alone = len(self._by_account) == 1
        if not self.chosen or (alone and job.claim is PROGRAM):
            return True
        return self._nodes + nodes <= (NODES_ALONE if alone else NODES_SHARED)

    def _has_memory(self, job: Job) -> bool:
        """Past the limit, an account that is over its share starts no run and grows no search.

        The largest search goes on, so that memory is freed in the end.
        """
        limit, extra = LIMITS.running_bytes, 0 if job.started else job.nbytes
        if limit is None or (job.started and not job.is_search):
            return True
        own = sum(each.nbytes for each in self._by_account[self._account[job]] if each.started)
        share = limit / max(LIMITS.running_jobs, len(self._by_account))
        if self._held + extra <= limit or own + extra <= share or not self._held:
            self._held += extra
            return True
        searches = (each for each in self._jobs if each.started and each.is_search)
        return job is max(searches, key=lambda each: each.nbytes, default=None)


def _usage(active: Sequence[Account]) -> dict[Account, float]:
    """Each account's seconds, the least first. What all of them have had is mostly forgiven."""
    at = accounts.now()
    used = {account: account.used(at) for account in active}
    if (excess := min(used.values(), default=0) - HEAD_START_SECONDS) > 0:
        for account in active:
            account.charge(-excess)
    return dict(sorted(used.items(), key=lambda each: each[1]))
