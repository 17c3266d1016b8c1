"""The certified results of NIST's nonlinear regression problems."""

import re

import numpy as np
import pytest

from misspec.curves import Curve

PROBLEMS = """Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2 Lanczos1
Lanczos2 Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Nelson Rat42
Rat43 Roszman1 Thurber""".split()  # noqa: SIM905


def read_problem(path, start):
    """The curve from NIST's first or second starting values, the data, and the certified values and errors."""
    text = path.read_text()
    left, formula = re.search(r"^ +(y|log\[y\]) +=(.*?)\+ +e\s*$", text, re.DOTALL | re.MULTILINE).groups()
    formula = formula.replace("[", "(").replace("]", ")")
    lines = {
        name: [float(cell) for cell in cells.split()] for name, cells in re.findall(r"^ +(b\d) += (.*)", text, re.M)
    }
    y, *inputs = np.loadtxt(text.splitlines()[60:], unpack=True)
    data = dict(zip(["x"] if len(inputs) == 1 else ["x1", "x2"], inputs, strict=True)) | {"y": y}
    curve = Curve(
        formula if left == "y" else f"exp({formula})",
        y="y",
        start={name: cells[start] for name, cells in lines.items()},
        noise="gaussian" if left == "y" else "log-normal",
    )
    return curve, data, *({name: cells[column] for name, cells in lines.items()} for column in (2, 3))


@pytest.mark.parametrize("restarts", [0, 16])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_certified_values_from_the_second_start(shared, problem, restarts):
    curve, data, values, errors = read_problem(shared / f"data/nist_strd/{problem}.dat", start=1)
    fit = curve.fit(data, restarts=restarts, rng=0)
    assert fit.converged
    assert {name: fit.parameters[name] for name in values} == pytest.approx(values, rel=1e-5, abs=0)
    # The residuals of Lanczos1 are 1e-13, so float64 holds only their first digits.
    digits = 2 if problem == "Lanczos1" else 4
    assert {name: fit.errors[name] for name in errors} == pytest.approx(errors, rel=10.0**-digits, abs=0)


@pytest.mark.filterwarnings("ignore:A restart beat")
@pytest.mark.parametrize("problem", PROBLEMS)
def test_certified_likelihood_from_the_far_start(shared, problem):
    curve, data, values, _ = read_problem(shared / f"data/nist_strd/{problem}.dat", start=0)
    fit = curve.fit(data, rng=0)
    # Terms may swap places, so the curve is compared and not its parameters.
    assert fit.converged
    assert fit.predict(data) == pytest.approx(fit.with_parameters(values).predict(data), rel=1e-4, abs=1e-7)
