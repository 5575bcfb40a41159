"""Matching a question to a catalogue by meaning: as a whole to each table, and word by word."""

import hashlib
import io
import logging
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from dbloupe.config.whole_file import replace_file
from dbloupe.explore.search.index import Index
from dbloupe.explore.search.model import Model, Vectors
from dbloupe.explore.search.ranking import Evidence
from dbloupe.explore.search.words import split_words
from dbloupe.model.catalog import TableDetail

# A table scores by how much more alike it is than the one in this place, times the weight.
_TABLES_CONSIDERED, _WEIGHT = 100, 15
_SYNONYMS_OF_A_WORD, _LEAST_LIKENESS, _SYNONYM = 5, 0.6, 0.8

log = logging.getLogger(__name__)


class Meanings:
    def __init__(self, model: Model, index: Index, cache_name: str) -> None:
        self._model = model
        self._stems = list(index.postings)
        texts = [*map(_text_of, index.tables), *(index.words[stem] for stem in self._stems)]
        file = user_cache_path("dbloupe", appauthor=False) / f"{_digest(f'{model.identity} {cache_name}'):x}.npz"
        self._tables, self._words = np.split(_embed_with_cache(model, texts, file), [len(index.tables)])

    def added_to(self, evidence: Evidence, question: str) -> Evidence:
        whole, *words = self._model.embed([question, *(word.text for word, _ in evidence.words)])
        likeness = self._tables @ whole
        *best, last = np.argsort(-likeness)[: _TABLES_CONSIDERED + 1]
        overall = {int(place): _WEIGHT * float(likeness[place] - likeness[last]) for place in [*best, last]}
        pairs = zip(evidence.words, words, strict=True)
        return Evidence([(word, {**self._synonyms(vector), **known}) for (word, known), vector in pairs], overall)

    def _synonyms(self, word: Vectors) -> dict[str, float]:
        likeness = self._words @ word
        best = np.argsort(-likeness)[:_SYNONYMS_OF_A_WORD]
        return {
            self._stems[each]: _SYNONYM * float(likeness[each]) for each in best if likeness[each] > _LEAST_LIKENESS
        }


def _text_of(detail: TableDetail) -> str:
    names = [detail.table.name.name, *(column.name for column in detail.columns)]
    name, *columns = (" ".join(split_words(each)) for each in names)
    comment = f" ({detail.table.comment[:200]})" if detail.table.comment else ""
    return f"{name}{comment}: {', '.join(columns)}"


def _embed_with_cache(model: Model, texts: Sequence[str], file: Path) -> Vectors:
    """The file holds the vectors of the last catalogue, so after DDL only what changed is embedded."""
    known = {}
    with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), np.load(file) as stored:
        known = dict(zip(stored["digests"].tolist(), stored["vectors"], strict=True))
    digests = [_digest(text) for text in texts]
    missing = {digest: text for digest, text in zip(digests, texts, strict=True) if digest not in known}
    if missing:
        known |= dict(zip(missing, model.embed(list(missing.values())), strict=True))
    vectors = np.array([known[digest] for digest in digests], np.float16)
    if missing:
        np.savez(content := io.BytesIO(), digests=np.array(digests, np.uint64), vectors=vectors)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            replace_file(file, content.getvalue())
        except OSError as error:
            log.warning("cannot keep the search index in %s: %s", file.parent, error.strerror)
    return vectors.astype(np.float32)


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())
