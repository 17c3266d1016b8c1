from ._evaluation import evaluation_page as evaluation_page
from ._study import study_page as study_page
from ._training import predictions_page as predictions_page
from ._training import run_page as run_page
