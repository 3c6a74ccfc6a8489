"""Admits calls, so that their memory is bounded and no tenant takes the room of the others."""

import threading
from collections import Counter


class Slots:
    """The calls that run at once, by tenant."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._were_used = False

    def take(self, tenant: str) -> bool:
        """A tenant gets a slot only while it holds fewer than are free, so at most half of what others leave."""
        with self._lock:
            if self._held[tenant] >= self._count - self._held.total():
                return False
            self._held[tenant] += 1
            return True

    def release(self, tenant: str) -> None:
        """Gives one back."""
        with self._lock:
            self._held -= Counter([tenant])
            self._were_used = True

    def were_used(self) -> bool:
        """Whether a call has ended since this was last asked."""
        with self._lock:
            answer, self._were_used = self._were_used, False
            return answer
