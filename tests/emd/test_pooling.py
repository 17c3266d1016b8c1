"""Risks that share their paths' fine details, against risks from paths that share nothing."""

import numpy as np
import pytest
from scipy import stats

from misspec.emd import Process, make_grid, win_probabilities_by_c

rng = np.random.default_rng(0)
OWN = rng.normal(size=8192) ** 2 / 2
SMOOTH = rng.exponential(size=(2, 4000))
MISFITS = {
    "mild": (rng.normal(0.2, 1.1, 4000) ** 2 / 2, OWN),
    "far off": (rng.normal(1000, 1, 4000) ** 2 / 2, OWN),
    "far too narrow": (rng.normal(0, 30, 4000) ** 2 / 2, OWN),
    "far too wide": (OWN[:4000] / 1e4, OWN),
    "heavy tails": (rng.standard_cauchy(4000) ** 2 / 2, OWN),
    "counts": (rng.poisson(4, 4000).astype(float), rng.poisson(3, 8192).astype(float)),
    # The ends agree, and one all-or-nothing share splits the law into narrow peaks.
    "two peaks": tuple(np.sort(SMOOTH[side]) + 1e3 * (np.arange(4000) > 1990 + 20 * side) for side in (0, 1)),
}
LEVELS = np.array([0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999])


@pytest.mark.parametrize("misfit", MISFITS)
@pytest.mark.parametrize(("process", "c"), [("cell-mean", 0.5), ("published", 2**-6)])
def test_the_law_is_that_of_whole_paths_down_to_its_tails(misfit, process, c):
    sampler = Process(make_grid(*MISFITS[misfit], process), c)
    whole = sampler.risks(10_000, np.random.default_rng(1), pooled=False)
    pooled = sampler.risks(50_000, np.random.default_rng(2))
    assert stats.ks_2samp(pooled, whole).pvalue > 1e-3
    for cut in np.quantile(np.concatenate([whole, pooled]), LEVELS):
        counts = [np.bincount(risks <= cut, minlength=2) for risks in (whole, pooled)]
        assert stats.fisher_exact(counts).pvalue > 1e-4


@pytest.mark.parametrize("misfit", ["mild", "far too narrow", "two peaks"])
def test_a_probability_is_as_precise_as_from_independent_paths(misfit):
    sampler, generator = Process(make_grid(*MISFITS[misfit], "cell-mean"), 0.5), np.random.default_rng(3)
    runs = np.array([sampler.risks(256, generator) for _ in range(200)])
    levels = LEVELS[2:-2]
    variance = (runs[..., None] <= np.quantile(runs, levels)).mean(axis=1).var(axis=0)
    assert (variance / (levels * (1 - levels) / 256) < stats.chi2.isf(1e-4, 199) / 200).all()


@pytest.mark.parametrize("size", [43, 400])
@pytest.mark.parametrize(("misfit", "values"), [("mild", [0, 2**-6, 1, 4096]), ("far off", [2**-4, 1, 16])])
def test_several_values_of_c_at_once_each_keep_their_law(size, misfit, values):
    grid = make_grid(MISFITS[misfit][0][:size], OWN, "cell-mean")
    together = Process(grid, values).risks(5000, np.random.default_rng(4))
    for c, risks in zip(values, together, strict=True):
        alone = Process(grid, c).risks(5000, np.random.default_rng(5), pooled=False)
        assert stats.ks_2samp(risks, alone).pvalue > 1e-3


def test_chances_at_several_values_of_c_count_all_pairs_of_draws():
    grids = [make_grid(*MISFITS[name], "cell-mean") for name in ("mild", "counts", "far off", "mild")]
    risks = np.random.default_rng(6).normal(size=(4, 2, 50))
    risks[:, 1] = risks[:, 1].round()
    expected = (1 + np.sign(risks[None, :, :, None, :] - risks[:, None, :, :, None])).mean(axis=(3, 4)) / 2
    expected[0, 3] = expected[3, 0] = 0.5
    np.testing.assert_allclose(win_probabilities_by_c(risks, grids), expected.transpose(2, 0, 1))
