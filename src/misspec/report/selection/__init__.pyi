from ._calibration import calibration_page as calibration_page
from ._checks import check_page as check_page
from ._comparison import comparison_page as comparison_page
from ._criteria import criteria_page as criteria_page
