"""Each caller's own toolbox."""

from functools import lru_cache

from dbloupe.explore.search.searcher import Searcher
from dbloupe.gate.connections import Connections
from dbloupe.model.caller import Identity
from dbloupe.model.errors import SettingsError
from dbloupe.tools.offer import check_listed_tools, offered_tools
from dbloupe.tools.toolbox import Toolbox

_CALLERS_REMEMBERED = 500


class Toolboxes:
    """`is_shared` is for a server that others reach over the network."""

    def __init__(self, connections: Connections, *, is_shared: bool) -> None:
        self._connections, self._is_shared = connections, is_shared
        self._searcher = Searcher(connections.settings.options.search_model, connections.settings.folder)
        check_listed_tools(connections, self._searcher, is_shared=is_shared)
        self.of = lru_cache(_CALLERS_REMEMBERED)(self._make)

    def _make(self, identity: Identity) -> Toolbox | None:
        """None for a caller who has no right to any connection."""
        if not (seen := self._connections.seen_by(identity)):
            return None
        return Toolbox(seen, offered_tools(seen, self._searcher, is_shared=self._is_shared))


def local_toolbox(connections: Connections) -> Toolbox:
    if toolbox := Toolboxes(connections, is_shared=False).of(Identity()):
        return toolbox
    raise SettingsError("these settings give access by role or tenant, which only a caller who signs in by --http has")
