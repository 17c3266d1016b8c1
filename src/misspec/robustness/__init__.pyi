from ._attacks import AttackCurve as AttackCurve
from ._attacks import accuracy_under_attack as accuracy_under_attack
from ._attacks import fgsm as fgsm
from ._attacks import pgd as pgd
from ._corrupt import CORRUPTIONS as CORRUPTIONS
from ._corrupt import corrupt as corrupt
from ._corrupt import corrupted_sets as corrupted_sets
