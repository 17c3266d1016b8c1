from ._evaluate import evaluate as evaluate
from ._evaluation import Evaluation as Evaluation
from ._run import run as run
from ._study import Study as Study
from ._study import load as load
