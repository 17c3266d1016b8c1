import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from misspec import InputError
from misspec.curves._formula import FUNCTIONS, MAX_DEPTH, MAX_LENGTH, Formula

X = np.array([0.5, 1.0, 2.0])


def value(text, x=X):
    formula = Formula(text, "The formula")
    with np.errstate(all="ignore"):
        return formula(dict.fromkeys(formula.names, x))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2 + 1", 2 * X**2 + 1),
        ("-x^2", -(X**2)),
        ("2^3^2", 512),
        ("2 × x² − 1e−1", 2 * X**2 - 0.1),
        ("1/2 * x", X / 2),
        ("x**-1", 1 / X),
        ("np.exp(-x) + EXP(x) + ln(x)", np.exp(-X) + np.exp(X) + np.log(X)),
        ("lambda * λ * `Time (s)`", X**3),
        ("where(x < 1, 0, x)", [0, 1, 2]),
        ("(x > 0.7) - (x > 1.5)", [0, 1, 0]),
        ("0.7 < x <= 1", [0, 1, 0]),
        ("max(x, 1) + atan(x)", np.maximum(X, 1) + np.arctan(X)),
        ("x\n  + 1_000", X + 1000),
        ("gamma * gamma(4)", 6 * X),
        ("9**9**9", np.inf),
        ("1/0", np.inf),
        ("(-8)**(1/3)", np.nan),
    ],
)
def test_values(text, expected):
    np.testing.assert_allclose(value(text), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x.real", "Attributes are not allowed"),
        ("().__class__", "Attributes are not allowed"),
        ("open(x)", "no function 'open'"),
        ("epx(x)", "Did you mean 'exp'"),
        ("a(x + 1)", r"write a \* "),
        ("2x", r"Write \* to multiply"),
        ("2(x)", r"Write \* to multiply"),
        ("(x + 1)(x)", r"Write \* to multiply"),
        ("growth rate * x", "backticks"),
        ("y = 2 * x", "right-hand side"),
        ("exp[x]", "round brackets"),
        ("1,5 * x", "decimals with a point"),
        ("exp(x, 2)", "takes 1 argument"),
        ("exp(*x)", "may hold only"),
        ("exp(**x)", "may hold only"),
        ("(x + 1", "opens 1 brackets and closes 0"),
        ("x +", "lacks a value"),
        (" ", "empty"),
        ("x if x else 1", "nothing joins"),
        pytest.param("x" * (MAX_LENGTH + 1), "limit is 5,000", id="long"),
        pytest.param("(" * 2000 + "x" + ")" * 2000, f"more than {MAX_DEPTH}", id="nested"),
        pytest.param("-" * 4900 + "x", f"more than {MAX_DEPTH}", id="signs"),
        pytest.param("x+" * 2400 + "x", f"more than {MAX_DEPTH}", id="chained"),
    ],
)
def test_refusals_say_what_to_do(text, message):
    with pytest.raises(InputError, match=message):
        Formula(text, "The formula")


def test_the_deepest_formula_runs_and_travels_to_a_worker():
    formula = pickle.loads(pickle.dumps(Formula("abs(" * MAX_DEPTH + "x" + ")" * MAX_DEPTH, "The formula")))
    np.testing.assert_array_equal(formula({"x": -X}), X)


def test_ctrl_c_inside_asteval_is_still_ctrl_c(monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setitem(FUNCTIONS, "exp", (interrupted, 1))
    with pytest.raises(KeyboardInterrupt):
        value("1 + 2 * exp(x)")
    np.testing.assert_array_equal(value("x + 1"), X + 1)


def test_threads_can_share_a_formula():
    formula = Formula("exp(x) * 0 + x + x", "The formula")
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: formula({"x": np.full(20_000, i / 100)})[0], range(200))
    assert list(results) == [2 * (i / 100) for i in range(200)]


PIECES = [*"x9()+-*/^%<>=,.`[]² ", "**", "1e999", "exp(", "where(", "<=", "lambda", "__", "np.", "'"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join) | st.text(max_size=12))
def test_any_text_gives_real_numbers_or_an_input_error(text):
    try:
        result = value(text)
    except InputError:
        return
    assert result.dtype == np.float64
    assert result.shape in ((), X.shape)


def _extend(children):
    operators = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
    return st.builds(
        lambda a, sign, b: (f"({a[0]}){sign}({b[0]})", lambda: operators[sign](a[1](), b[1]())),
        children,
        st.sampled_from(sorted(operators)),
        children,
    ) | children.map(lambda a: (f"sqrt({a[0]})", lambda: np.sqrt(a[1]())))


LEAVES = st.just(("x", lambda: X)) | st.floats(0, 1e30).map(lambda number: (repr(number), lambda: np.float64(number)))


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.recursive(LEAVES, _extend, max_leaves=8))
def test_random_arithmetic_equals_numpy(pair):
    text, compute = pair
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(value(text), compute(), rtol=1e-12)
