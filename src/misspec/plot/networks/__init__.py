"""Pictures of stochastic networks.

Those of evaluations take one `misspec.study.Evaluation`, or several by name. A name may hold a list, one for each
seed, as ``study.evaluations[setting]`` does.
"""

from misspec.plot.networks._evaluations import attacks, corruptions, disagreement, objectives, variance, weights
from misspec.plot.networks._training import history

__all__ = ["attacks", "corruptions", "disagreement", "history", "objectives", "variance", "weights"]
