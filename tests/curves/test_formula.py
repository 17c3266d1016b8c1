import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special

from misspec import InputError
from misspec.curves.formulas import Formula
from misspec.curves.formulas._syntax import MAX_DEPTH, MAX_LENGTH

X = np.array([0.5, 1.0, 2.0])


def value(text, x=X, let=None):
    formula = Formula(text, "The formula", let)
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
        ("x + 'F'", "compared with no column"),
        ("x < 'F'", "can only equal or differ"),
        ("2 * x == 'F'", "can only equal or differ"),
        ("x * (x == 'F')", "both as a number and as a label"),
        ("x == 'F", "between two quotes"),
        ("'exp'(x)", "bracket follows a value"),
        ("integral(x, 0, 1)", "the name of its variable"),
        ("integral(integral(u, v, 0, u), u, 0, 1)", "inside another"),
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


def test_a_long_formula_holds_few_arrays():
    x = np.ones(100_000)
    tracemalloc.start()
    result = value(" + ".join(f"{i} * x" for i in range(50)), x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result[0], x[0]) == (1225, 1)
    assert peak < 8 * x.nbytes


def test_a_text_column_is_compared_with_labels():
    formula = Formula("""x * (sex == 'F') + 10 * ("a b" != `my site`) + (sex == ‘M’)""", "The formula")
    symbols = {"x": X, "sex": np.array(["F", "M", "F"]), "my site": np.array(["a b", "a b", "c"])}
    np.testing.assert_array_equal(formula(symbols), [0.5, 1, 12])
    assert formula.labels == ("sex", "my site")


def test_levels_are_part_of_a_name_only_where_allowed():
    formula = Formula("gamma[treated] / gamma['no drug'] + K[1.10]", "derived", levels=True)
    assert formula.names == ("gamma[treated]", "gamma[no drug]", "K[1.10]")


def test_let_names_parts_and_functions_in_any_order():
    let = {"f(x, b)": "r * x + b", "r": "exp(s)", "s": "log(x)", "unused": "q", "gamma": 2}
    formula = Formula("f(3, f(1, 0)) + gamma * gamma(3)", "The formula", let)
    np.testing.assert_allclose(formula({"x": X}), 3 * X + X + 4)
    assert (formula.names, set(formula.parts)) == (("x",), {"f", "r", "s", "gamma"})
    assert "; r = exp(s)" in formula.text


def test_parts_that_double_each_other_are_computed_once():
    np.testing.assert_array_equal(
        value("a60", let={"a0": "x"} | {f"a{i + 1}": f"a{i} + a{i}" for i in range(60)}), X * 2.0**60
    )


@pytest.mark.parametrize(
    ("text", "let", "message"),
    [
        ("a", {"a": "b + 1", "b": "a"}, "circle: a uses b uses a"),
        ("f(x)", {"f(u)": "f(u)"}, "circle"),
        ("f", {"f(u)": "u"}, "needs its arguments"),
        ("f(x, x)", {"f(u)": "u"}, "takes 1 argument"),
        ("f(x)", {"f": "x"}, r'define it as "f\(u\)"'),
        ("x", {"a b": "1"}, "Write a name"),
        ("x", {"f(u, u)": "1"}, "repeats a name"),
        ("x", {"a": "x.real"}, "let, 'a' = 'x.real'.*Attributes"),
        ("x", {"a": [1]}, "formula as text"),
        ("f30(x)", {"f0(u)": "u + 1"} | {f"f{i + 1}(u)": f"f{i}(f{i}(u))" for i in range(30)}, "50,000 operations"),
        ("a2000", {"a0": "x"} | {f"a{i + 1}": f"a{i} + 1" for i in range(2000)}, "nest too deeply"),
        ("integral(f(u), u, 0, 1)", {"f(u)": "integral(u * v, v, 0, 1)"}, "inside another"),
    ],
)
def test_refusals_of_let(text, let, message):
    with pytest.raises(InputError, match=message):
        Formula(text, "The formula", let)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("integral(exp(-u^2), u, 0, x)", np.sqrt(np.pi) / 2 * special.erf(X)),
        (
            "integral(1 / E(u), u, 0, x)",
            [integrate.quad(lambda u: (0.3 * (1 + u) ** 3 + 0.7) ** -0.5, 0, x)[0] for x in X],
        ),
        ("integral(square, u, x, 0)", -(X**3) / 3),
        ("integral(x, x, 0, x) + integral(x, u, 1, 3)", X**2 / 2 + 2 * X),
        ("integral(max(u - 0.7 * x, 0), u, 0, 3)", (3 - 0.7 * X) ** 2 / 2),
        ("integral(u^-0.5, u, 0, x)", 2 * np.sqrt(X)),
        ("integral(sin(40 * u), u, 0, x)", (1 - np.cos(40 * X)) / 40),
        ("integral(u^3 / expm1(u / x), u, 0, inf)", np.pi**4 / 15 * X**4),
        ("integral(exp(-u^2 / x), u, -inf, inf)", np.sqrt(np.pi * X)),
        ("integral(sin(u) / u, u, 0, 0 * x)", [0, 0, 0]),
        ("integral(1 / u, u, 0, x)", [np.nan] * 3),
        ("integral(sin(1e9 * u), u, 0, x)", [np.nan] * 3),
    ],
)
def test_integrals(text, expected):
    let = {"E(z)": "sqrt(0.3 * (1 + z)^3 + 0.7)", "square": "u^2"}
    np.testing.assert_allclose(value(text, let=let), expected, rtol=1e-8)


def test_an_integral_takes_batches_of_parameters():
    formula = pickle.loads(pickle.dumps(Formula("integral(exp(a * u), u, 0, x)", "The formula")))
    a, x = np.linspace(-30, 3, 50)[:, None], np.linspace(0, 2, 100)
    np.testing.assert_allclose(formula({"a": a, "x": x}), np.expm1(a * x) / a, rtol=1e-10)


def test_threads_can_share_a_formula():
    formula = Formula("exp(x) * 0 + x + x", "The formula")
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda i: formula({"x": np.full(20_000, i / 100)})[0], range(200))
    assert list(results) == [2 * (i / 100) for i in range(200)]


PIECES = [
    *"x9()+-*/^%<>=,.`[]² ",
    "**",
    "1e999",
    "exp(",
    "where(",
    "<=",
    "lambda",
    "__",
    "np.",
    "'",
    "integral(",
    "'F'",
]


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
