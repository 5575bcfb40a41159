"""A search: by words at once, and by meaning too when a model has caught up with the catalogue."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from dbloupe.explore.search.index import Index
from dbloupe.explore.search.question import words_of
from dbloupe.explore.search.ranking import Evidence, Spellings, rank
from dbloupe.gate.visit import Visit
from dbloupe.model.errors import install_advice

if TYPE_CHECKING:
    from dbloupe.explore.search.meanings import Meanings
    from dbloupe.explore.search.model import Model

# Enough to load the model and vectors that are already on disk, so that a restart does not begin with worse answers.
_FIRST_WAIT_SECONDS = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Found:
    index: Index
    # Places in the index, best first.
    tables: Sequence[int]
    stems: Spellings
    indexing: bool = False
    note: str | None = None


class Searcher:
    def __init__(self, model_name: str, folder: Path) -> None:
        self._model_name, self._folder = model_name, folder
        self._model: Model | None = None
        self._meanings: WeakKeyDictionary[Index, Future[Meanings]] = WeakKeyDictionary()
        self._building = threading.Lock()

    def search(self, visit: Visit, question: str, limit: int, cache_name: str) -> Found:
        index, words = visit.snapshot().derived(Index), words_of(question)
        pairs = zip(words, [None, *words], strict=False)
        evidence = Evidence([(word, index.vocabulary.spellings(word, before)) for word, before in pairs])
        indexing, note = False, None
        if self._model_name and index.postings and words:
            meanings = self._meanings_of(index, cache_name, visit.seconds_left)
            if not meanings.done():
                indexing = True
            elif failure := meanings.exception():
                note = f"Searched by words alone: {_cause(failure)}."
            else:
                evidence = meanings.result().added_to(evidence, question)
        return Found(index, rank(index, evidence, limit), evidence.stems, indexing, note)

    def _meanings_of(self, index: Index, cache_name: str, seconds_left: float) -> "Future[Meanings]":
        fresh: Future[Meanings] = Future()
        if (meanings := self._meanings.setdefault(index, fresh)) is fresh:
            # A daemon, so that the server can end during a download.
            threading.Thread(target=self._build, args=(index, cache_name, fresh), daemon=True).start()
            wait([fresh], min(_FIRST_WAIT_SECONDS, seconds_left / 2))
        return meanings

    def _build(self, index: Index, cache_name: str, outcome: "Future[Meanings]") -> None:
        with self._building:
            try:
                from dbloupe.explore.search.meanings import Meanings
                from dbloupe.explore.search.model import Model

                self._model = self._model or Model(self._model_name, self._folder)
                outcome.set_result(Meanings(self._model, index, cache_name))
            # The hub's client and the runtime share no base class, and none of their failures may stop a search.
            except Exception as error:
                log.warning("search_model %s cannot be used: %s", self._model_name, error)
                # Without its traceback, which would keep the index alive.
                outcome.set_exception(error.with_traceback(None))


def _cause(failure: BaseException) -> str:
    if isinstance(failure, ModuleNotFoundError):
        return f"search_model needs an extra. {install_advice('semantic')}"
    return "search_model could not be loaded. The server's log says why"
