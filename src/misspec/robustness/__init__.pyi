from ._attacks import AttackCurve as AttackCurve
from ._attacks import accuracy_under_attack as accuracy_under_attack
from ._attacks import fgsm as fgsm
from ._attacks import pgd as pgd
from .corruptions import CORRUPTIONS as CORRUPTIONS
from .corruptions import corrupt as corrupt
from .corruptions import corrupted_sets as corrupted_sets
