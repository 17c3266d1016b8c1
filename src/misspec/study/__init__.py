"""Examine one trained network, or a grid of them over data, objectives and seeds."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members

if TYPE_CHECKING:
    from misspec.study._evaluate import evaluate
    from misspec.study._evaluation import Evaluation
    from misspec.study._run import run
    from misspec.study._study import Study, load

__all__ = ["Evaluation", "Study", "evaluate", "load", "run"]

__getattr__, __dir__ = lazy_members(
    __name__, _evaluate=["evaluate"], _evaluation=["Evaluation"], _run=["run"], _study=["Study", "load"]
)
