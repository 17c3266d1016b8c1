from .results import Evaluation as Evaluation
from .results import Study as Study
from .results import load as load
from .running import evaluate as evaluate
from .running import run as run
