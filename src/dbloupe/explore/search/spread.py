"""A question is answered by tables that join, so each is also judged by the company it keeps."""

from collections.abc import Mapping

from dbloupe.explore.search.links import Links

# A table's own matches count this much on top of the best ones within reach of it.
_OWN = 0.25
# What a match is still worth one join away, and how many joins it carries.
_PER_JOIN, _JOINS = 0.85, 2
# With this many neighbours, a table gets half of what they offer: being near everything says nothing.
_HUB = 30
# Keeps the work for a common word from growing with the catalogue.
_SPREAD_FROM = 300


def spread(links: Links, matches: Mapping[int, float]) -> dict[int, float]:
    """Each table's score, from the best match within reach of it and from its own."""
    reached, frontier = dict(matches), matches
    for _ in range(_JOINS):
        lifted = {}
        for place in best(_SPREAD_FROM, frontier):
            offer = frontier[place] * _PER_JOIN
            for other in links.neighbours[place]:
                score = offer * _HUB / (_HUB + len(links.neighbours[other]))
                if score > reached.get(other, 0):
                    reached[other] = lifted[other] = score
        frontier = lifted
    return reached | {place: reached[place] + _OWN * score for place, score in matches.items()}


def best(count: int, scores: Mapping[int, float]) -> list[int]:
    return sorted(scores, key=scores.__getitem__, reverse=True)[:count]
