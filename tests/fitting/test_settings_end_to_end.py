"""Each kind of noise and dependence, from a models file through the command to the report, and through calibration."""

import numpy as np
import pandas as pd
import pytest

from misspec.curves import fit_file

# The measured column, the settings of both models, those of the richer one, and a section that its report must have.
KINDS = {
    "binomial": ("hits", 'noise = "binomial"\ntrials = "tries"', 'formula = "expit(a + b * x + c * x^2)"', None),
    "hurdle": ("count", 'noise = "poisson"', 'hurdle = "fitted"', "The distribution"),
    "censored": ("time", 'noise = "exponential"\ncensored = "time >= 2"', 'noise = "weibull"', "The distribution"),
    "random": ("level", "", 'random = { a = "id" }', "Subjects"),
    "ar1": ("level", 'groups = "id"', 'correlation = "ar1"', None),
    "covariance": ("level", "sigma = 0.3", 'covariance = "cov.csv"', None),
    "x_sigma": ("level", "sigma = 0.3", "x_sigma = { x = 0.05 }", None),
}


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_setting_reaches_the_verdict_the_criteria_the_report_and_the_calibration(kind, cli, tmp_path):
    y, shared, own, section = KINDS[kind]
    rng, x, subject = np.random.default_rng(0), np.tile(np.linspace(0, 1, 5), 8), np.repeat(np.arange(8), 5)
    table = {"x": x, "id": subject, "tries": 9, "hits": rng.binomial(9, 0.3 + 0.4 * x)}
    table |= {"count": rng.poisson(3, 40) * (rng.random(40) < 0.7), "time": np.minimum(1.5 * rng.weibull(4, 40), 2)}
    table["level"] = 3 + x + rng.normal(0, 0.4, 8)[subject] + rng.normal(0, 0.2, 40)
    pd.DataFrame(table).to_csv(tmp_path / "rows.csv", index=False)
    np.savetxt(tmp_path / "cov.csv", 0.1 * (subject == subject[:, None]), delimiter=",")
    formula = "expit(a + b * x)" if kind == "binomial" else "exp(a + b * x)"
    start = "start = { a = 0, b = 0, c = 0 }" if kind == "binomial" else "start = { a = 0, b = 0 }"
    path = tmp_path / "models.toml"
    path.write_text(
        f'data = "rows.csv"\ny = "{y}"\nformula = "{formula}"\n{start}\nfolds = 4\n{shared}\n'
        f"[models.plain]\n[models.rich]\n{own}\n"
    )

    printed = cli("compare", path, "--criteria", "--json", "--report", tmp_path / "page.html").json
    rich = printed["fits"]["rich"]
    assert rich["log_likelihood"] != printed["fits"]["plain"]["log_likelihood"]
    assert all(low < rich["parameters"][name] < high for name, (low, high) in rich["intervals"].items())
    if kind not in ("binomial", "x_sigma"):
        assert printed["best"] == "rich"
    assert section is None or f">{section}<" in (tmp_path / "page.html").read_text(encoding="utf-8")

    fits = fit_file(path, rng=0)
    aic = 2 * (rich["n_parameters"] - rich["log_likelihood"])
    assert fits.criteria(rng=0).table.aic["rich"] == pytest.approx(aic)
    assert len(fits.calibrate(n_experiments=2, n_jobs=1, c=[0.5], rng=0).table)
