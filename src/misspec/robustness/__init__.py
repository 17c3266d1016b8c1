"""Adversarial attacks and common image corruptions, for any classifier."""

from typing import TYPE_CHECKING

from misspec._lazy import lazy_members

if TYPE_CHECKING:
    from misspec.robustness._attacks import AttackCurve, accuracy_under_attack, fgsm, pgd
    from misspec.robustness._corrupt import CORRUPTIONS, corrupt, corrupted_sets

__all__ = ["CORRUPTIONS", "AttackCurve", "accuracy_under_attack", "corrupt", "corrupted_sets", "fgsm", "pgd"]

__getattr__, __dir__ = lazy_members(
    __name__,
    _attacks=["AttackCurve", "accuracy_under_attack", "fgsm", "pgd"],
    _corrupt=["CORRUPTIONS", "corrupt", "corrupted_sets"],
)
