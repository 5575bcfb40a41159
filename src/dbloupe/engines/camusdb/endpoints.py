"""Which node of a cluster is asked next. One rotation serves all sessions of a connection."""

from collections.abc import Sequence
from itertools import count

from dbloupe.engines.http.address import Address
from dbloupe.model.deadline import Deadline

# As in the makers' own clients.
REST_SECONDS = 30.0


class Endpoints:
    def __init__(self, addresses: Sequence[Address]) -> None:
        self.addresses = list(dict.fromkeys(addresses))
        self._turns = count()
        self._rests = dict.fromkeys(self.addresses, Deadline(0))

    def in_turn(self) -> list[Address]:
        """All of them, in the order to try. Those that were unreachable a moment ago come last."""
        ready = [address for address in self.addresses if self._rests[address].expired]
        first = next(self._turns) % (len(ready) or 1)
        return [*ready[first:], *ready[:first], *(address for address in self.addresses if address not in ready)]

    def rest(self, address: Address) -> None:
        self._rests[address] = Deadline(REST_SECONDS)
