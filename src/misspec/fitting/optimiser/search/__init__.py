"""Whether a better optimum may lie elsewhere, the search for it, and the choice among optima that tie."""

from misspec.fitting.optimiser.search._search import Search
from misspec.fitting.optimiser.search._soundness import is_linear_under_a_link, is_plain, is_sound
from misspec.fitting.optimiser.search._ties import AS_GOOD, aliases, distinct_optima, remoteness, tidied

__all__ = [
    "AS_GOOD",
    "Search",
    "aliases",
    "distinct_optima",
    "is_linear_under_a_link",
    "is_plain",
    "is_sound",
    "remoteness",
    "tidied",
]
