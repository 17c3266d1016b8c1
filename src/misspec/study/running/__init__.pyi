from ._grid import run as run
from ._one_network import evaluate as evaluate
