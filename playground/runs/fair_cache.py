"""A cache within a byte budget, in which one visitor cannot push out the others."""

import threading
from collections import Counter, OrderedDict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from engine import accounts
from engine.accounts import CACHE_SHARES, Account, Holding, active_claim, next_to_lose

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
_Address = tuple[str, K]  # a run's id, and a key within that run


class Entry(NamedTuple, Generic[V]):
    value: V
    nbytes: int
    payload: object  # what takes those bytes. Entries with the same one are counted once.


@dataclass
class _Total:
    """The bytes of some entries."""

    nbytes: int = 0
    _uses: Counter[int] = field(default_factory=Counter)

    def add(self, entry: Entry[V]) -> int:
        self._uses[id(entry.payload)] += 1
        if self._uses[id(entry.payload)] == 1:
            self.nbytes += entry.nbytes
        return self.nbytes

    def remove(self, entry: Entry[V]) -> int:
        self._uses[id(entry.payload)] -= 1
        if not self._uses[id(entry.payload)]:
            del self._uses[id(entry.payload)]
            self.nbytes -= entry.nbytes
        return self.nbytes


@dataclass(eq=False)
class _Part(Holding, Generic[K, V]):
    """One account's entries, the least recent first."""

    entries: OrderedDict[_Address[K], Entry[V]] = field(default_factory=OrderedDict)
    total: _Total = field(default_factory=_Total)


class FairCache(Generic[K, V]):
    """An entry belongs to the account that is active when it is put in."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._parts: dict[Account, _Part[K, V]] = {}
        self._index: dict[str, dict[K, _Part[K, V]]] = {}
        self._total = _Total()
        self._lock = threading.Lock()

    def get(self, id: str, key: K) -> V | None:
        with self._lock:
            if (part := self._index.get(id, {}).get(key)) is None:
                return None
            part.entries.move_to_end((id, key))
            part.used_at = accounts.now()
            return part.entries[id, key].value

    def put(self, entries: Mapping[_Address[K], Entry[V]]) -> None:
        """None of `entries` evicts another."""
        account = active_claim().account
        with self._lock:
            for (id, key), entry in entries.items():
                self._remove(id, key)
                if (part := self._parts.get(account)) is None:
                    part = self._parts[account] = _Part(account)
                part.entries[id, key], part.used_at = entry, accounts.now()
                self._index.setdefault(id, {})[key] = part
                part.nbytes = part.total.add(entry)
                self._total.add(entry)
            while self._total.nbytes > self.capacity and self._evict(account, spared=entries):
                pass

    def remove(self, id: str, key: K) -> bool:
        with self._lock:
            return self._remove(id, key)

    def keys(self, id: str) -> list[K]:
        with self._lock:
            return list(self._index.get(id, ()))

    def room(self) -> int:
        """The bytes that the active account can count on: its share, or what others leave."""
        account, share = active_claim().account, self.capacity // CACHE_SHARES
        recent = accounts.now() - accounts.IDLE_SECONDS
        with self._lock:
            others = [p for p in self._parts.values() if p.account is not account]
            taken = sum(part.nbytes for part in others if part.used_at > recent)
            return max(share, self.capacity - min(taken, self._total.nbytes))

    def _evict(self, putter: Account, spared: Collection[_Address[K]]) -> bool:
        parts = list(self._parts.values())
        if (own := self._parts.get(putter)) and next(iter(own.entries)) in spared:
            parts.remove(own)
        return bool(parts) and self._remove(*next(iter(next_to_lose(parts, self.capacity).entries)))

    def _remove(self, id: str, key: K) -> bool:
        if (part := self._index.get(id, {}).pop(key, None)) is None:
            return False
        entry = part.entries.pop((id, key))
        part.nbytes = part.total.remove(entry)
        self._total.remove(entry)
        if not self._index[id]:
            del self._index[id]
        if not part.entries:
            del self._parts[part.account]
        return True
