"""The noise laws, by name."""

import copyreg
from typing import Any

from misspec._checks import one_of
from misspec._errors import InputError
from misspec.laws._censored import Censored
from misspec.laws._counts import Binomial, NegativeBinomial, Poisson
from misspec.laws._law import Law
from misspec.laws._shaped import ExtremeValue, Gamma, StudentT
from misspec.laws._standardised import (
    LARGEST,
    LOG_SHAPE,
    LOG_SIGMA,
    LOGISTIC,
    NORMAL,
    SIGMA,
    SMALLEST,
    Gaussian,
    Standardised,
)
from misspec.laws._zeros import Zeros

LAWS: dict[str, Law] = {
    law.name: law
    for law in (
        Gaussian("gaussian", NORMAL, SIGMA),
        StudentT(),
        Poisson(),
        Gaussian("log-normal", NORMAL, LOG_SIGMA, positive=True),
        Binomial(),
        NegativeBinomial(),
        Gamma(),
        Standardised("weibull", SMALLEST, LOG_SHAPE, positive=True, curve_is=""),
        Standardised("exponential", SMALLEST, None, positive=True),
        Standardised("log-logistic", LOGISTIC, LOG_SHAPE, positive=True),
        Standardised("gumbel", LARGEST, SIGMA, curve_is="location"),
        ExtremeValue(),
    )
}


def law_of(noise: str | Law, *, zeros: bool = False, hurdle: bool = False, censored: bool = False) -> Law:
    """A law from its name or from itself, with extra zeros or a hurdle, and with censoring."""
    law = noise if isinstance(noise, Law) else LAWS[one_of(noise, "noise", LAWS)]
    if zeros and hurdle:
        raise InputError("zeros and hurdle are two accounts of the same zeros. Give each a model of its own.")
    if zeros or hurdle:
        if not law.positive:
            suitable = ", ".join(name for name, entry in LAWS.items() if entry.positive)
            raise InputError(
                f"{'hurdle' if hurdle else 'zeros'} cannot be combined with {law.name} noise, whose outcomes can be "
                f"negative. Choose one of {suitable}; or use censored_below, if 0 is a floor of the instrument."
            )
        law = Zeros(law, hurdle=hurdle)
    return Censored(law) if censored else law


def _by_name(law: Law) -> tuple[Any, ...]:
    return law_of, (law.name,)


# These hold lambdas, which pickle refuses, so a fit that goes to another process carries its law by name.
for _kind in (Standardised, Gaussian):
    copyreg.pickle(_kind, _by_name)
