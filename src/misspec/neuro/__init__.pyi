from . import population as population
from . import pyloric as pyloric
