import pickle

import numpy as np
import pytest
from scipy import stats

from misspec import InputError, MisspecWarning
from misspec.emdcmp import Bemd, draw_R_samples, make_empirical_risk, make_empirical_risk_ppf


def ppfs(mean=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return [make_empirical_risk(-stats.norm.logpdf(rng.normal(centre, 1, 2000))) for centre in (mean, 0)]


def test_quantile_function_prolongs_its_first_and_last_segment():
    ppf = pickle.loads(pickle.dumps(make_empirical_risk_ppf([4, 1, 2])))
    np.testing.assert_allclose(ppf([0, 0.25, 0.375, 0.75, 1]), [0, 1, 1.5, 4, 6])
    assert ppf(0.5) == 2


def test_bemd_is_the_share_of_pairs_in_which_a_is_lower():
    (mixed_a, synth_a), (mixed_b, synth_b) = ppfs(0.2), ppfs(0.5, seed=1)
    options = {"c": 0.5, "res": 7, "M": 2000, "max_M": 2000}
    a, b = draw_R_samples(mixed_a, synth_a, rng=1, **options), draw_R_samples(mixed_b, synth_b, rng=2, **options)
    value = Bemd(mixed_a, mixed_b, synth_a, synth_b, c=0.5, progbarA=None, use_multiprocessing=False, rng=3)
    assert 0.6 < value < 0.99
    assert value == pytest.approx((a[:, None] < b).mean(), abs=0.03)


def test_identical_models_get_one_half():
    mixed, synth = ppfs(0.3)
    assert Bemd(mixed, mixed, synth, synth, 0.5) == 0.5


def test_risks_match_emdcmps(shared):
    with np.load(shared / "reference/emd/case3.npz") as case:
        mixed, synth = make_empirical_risk(case["mixed"]), make_empirical_risk(case["synth"])
        assert stats.ks_2samp(draw_R_samples(mixed, synth, float(case["c"]), M=4096, rng=0), case["R"]).pvalue > 0.01


def test_paths_are_added_until_the_mean_is_precise():
    mixed, synth = ppfs(1.0)
    assert len(draw_R_samples(mixed, synth, 0.01, rng=0)) == 128
    risks = draw_R_samples(mixed, synth, 0.5, max_M=10**5, relstderr_tol=0.005, rng=0)
    assert len(risks) > 128
    assert 0.004 < risks.std() / risks.mean() / np.sqrt(len(risks)) <= 0.005
    with pytest.warns(MisspecWarning, match="Raise max_M"):
        assert len(draw_R_samples(mixed, synth, 0.5, max_M=300, relstderr_tol=1e-6, rng=0)) == 300


def test_any_rising_function_serves_as_a_quantile_function():
    np.testing.assert_allclose(draw_R_samples(lambda level: level**2, lambda level: level**2, 1), 1 / 3)
    for bad, message in [
        (lambda level: -level, "never decrease"),
        (stats.norm.ppf, "not finite"),
        ([1, 2], "function"),
    ]:
        with pytest.raises(InputError, match=f"mixed_risk_ppf.*{message}"):
            draw_R_samples(bad, lambda level: level, 1)
