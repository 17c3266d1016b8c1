import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

from misspec import InputError, MisspecWarning
from misspec.emd import risk_moments, sample_paths, sample_risk
from misspec.emd._grid import Grid
from misspec.emd._process import Process

both_processes = pytest.mark.parametrize("process", ["cell-mean", "published"])


def log_losses(seed=0, size=4000, mean=0.2, sd=1.1):
    rng = np.random.default_rng(seed)
    return -stats.norm.logpdf(rng.normal(mean, sd, size)), -stats.norm.logpdf(rng.normal(size=8000))


@pytest.mark.parametrize("case", [1, 2, 3, 4, 6, 8])
def test_published_process_cannot_be_told_from_emdcmp(shared, case):
    with np.load(shared / f"reference/emd/case{case}.npz") as reference:
        observed, simulated, c, theirs = (reference[key] for key in ("mixed", "synth", "c", "R"))
        paths = sample_paths(observed, simulated, c=float(c), n_paths=1, process="published")
        np.testing.assert_allclose(paths.observed, reference["q_grid"], rtol=1e-9)
    ours = sample_risk(observed, simulated, c=float(c), n_paths=16384, process="published", rng=0)
    assert stats.ks_2samp(ours, theirs).pvalue > 0.01


@both_processes
@pytest.mark.parametrize("c", [2**-20, 0.5, 16, 4096])
@pytest.mark.parametrize(("size", "mean", "sd"), [(5, 0, 1), (40, 3, 0.5), (4000, 0.2, 1.1), (300, 1000, 1)])
def test_sampled_moments_match_the_exact_ones(process, c, size, mean, sd):
    losses = log_losses(size, size, mean, sd)
    exact = risk_moments(*losses, c=c, process=process)
    standard = (sample_risk(*losses, c=c, n_paths=8192, process=process, rng=1) - exact.mean) / exact.std
    assert abs(standard.mean()) < 4.5 / np.sqrt(8192)
    assert abs((standard**2).mean() - 1) < 4.5 * stats.sem(standard**2)


def test_moments_of_two_cells_match_a_hand_calculation():
    # The ends are fixed and v = 2c = 2ψ₁(1), so the middle node is uniform on [-1, 3], and the risk is ½ + half of it.
    nodes = np.array([-1.0, 1, 3])
    grid = Grid(0.0, nodes, np.array([-1.0, 2, 3]), np.array([0.0, 1, 0]), np.array([0.5, 0.5]), -1.0)
    assert Process(grid, np.pi**2 / 6).moments() == pytest.approx((1, 2 / np.sqrt(12)))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    observed=st.lists(st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0]), min_size=2, max_size=70),
    simulated=st.lists(st.floats(-1e6, 1e6) | st.sampled_from([0.0, 1.0]), min_size=2, max_size=70),
    c=st.sampled_from([0, 1e-9, 0.5, 256]),
    process=st.sampled_from(["cell-mean", "published"]),
)
@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_paths_are_monotone_and_enclose_their_risks(observed, simulated, c, process):
    paths = sample_paths(observed, simulated, c=c, n_paths=20, process=process, rng=0).draws
    risks = sample_risk(observed, simulated, c=c, n_paths=20, process=process, rng=0)
    slack = 1e-12 * np.abs(paths).max()
    assert (np.diff(paths) >= 0).all()
    assert ((paths[:, 0] - slack <= risks) & (risks <= paths[:, -1] + slack)).all()


def test_published_risk_is_simpsons_rule_on_the_path():
    options = {"c": 0.5, "n_paths": 300, "process": "published", "rng": 3}
    paths = sample_paths(*log_losses(), **options)
    np.testing.assert_allclose(sample_risk(*log_losses(), **options), integrate.simpson(paths.draws, x=paths.levels))


@pytest.mark.parametrize(
    ("size", "n_cells"), [(2, 2), (15, 2), (16, 4), (43, 8), (1023, 128), (1024, 256), (9999, 256)]
)
def test_without_uncertainty_the_risk_is_the_mean_loss(size, n_cells):
    observed, simulated = log_losses(size=size)
    assert len(sample_paths(observed, simulated, c=0).levels) == n_cells + 1
    np.testing.assert_allclose(sample_risk(observed, simulated, c=0, n_paths=3), observed.mean(), rtol=1e-13)


def test_one_outlier_does_not_move_the_whole_risk():
    observed = np.append(np.random.default_rng(0).exponential(0.5, 99_999), 500)
    assert sample_risk(observed, observed, c=0, n_paths=1)[0] == pytest.approx(observed.mean())


@both_processes
class TestInputsOnWhichEmdcmpFails:
    def test_identical_losses(self, process):
        losses = np.random.default_rng(0).exponential(size=4096)
        risks = sample_risk(losses, losses, c=0.5, process=process, rng=0)
        assert np.ptp(risks) == 0
        assert risks[0] == pytest.approx(losses.mean(), abs=0.01)

    def test_constant_losses(self, process):
        assert (sample_risk(np.full(50, 3.5), np.full(500, 3.5), c=0.5, process=process) == 3.5).all()

    @pytest.mark.parametrize("rate", [0.05, 0.1, 0.3, 0.45, 0.9])
    def test_zero_one_losses(self, process, rate):
        observed, simulated = np.random.default_rng(0).random((2, 5000)) < rate
        risks = sample_risk(observed, simulated, c=0.5, process=process, rng=0)
        assert risks.mean() == pytest.approx(observed.mean(), abs=0.004)

    def test_tied_losses(self, process):
        observed = np.random.default_rng(0).poisson(4, 5000)
        assert sample_risk(observed, observed, c=0.5, process=process).mean() == pytest.approx(
            observed.mean(), abs=0.02
        )

    @pytest.mark.parametrize("c", [0, 2**-20])
    def test_vanishing_c(self, process, c):
        observed, simulated = log_losses()
        assert sample_risk(observed, simulated, c=c, process=process).mean() == pytest.approx(observed.mean(), abs=0.02)

    @pytest.mark.parametrize("scale", [1e-200, 1e-8, 1e-4, 1e8, 1e200])
    def test_tiny_and_huge_scales(self, process, scale):
        observed, simulated = log_losses()
        risks = sample_risk(observed * scale, simulated * scale, c=0.5, n_paths=8192, process=process, rng=0) / scale
        assert risks.mean() == pytest.approx(observed.mean(), abs=0.05)
        exact = risk_moments(observed * scale, simulated * scale, c=0.5, process=process)
        assert exact.std / scale == pytest.approx(risks.std(), rel=0.1)


def test_constant_observed_losses_are_the_risk_with_a_warning():
    with pytest.warns(MisspecWarning, match="Every observed loss is 0"):
        assert not sample_risk(np.zeros(100), np.arange(1000) % 10 == 0, c=0.5).any()


def test_few_simulated_losses_give_a_warning():
    with pytest.warns(MisspecWarning, match="only 100 simulated losses.*at least 4,096"):
        sample_risk(log_losses()[0], log_losses()[1][:100], c=0.5, n_paths=1)


def test_no_path_starts_below_every_possible_loss():
    paths = sample_paths(*log_losses(size=100, mean=1000), c=4, n_paths=2000, rng=0)
    assert paths.draws.min() >= paths.simulated[0] - 1e-9


def test_any_generator_gives_the_same_distribution_and_a_seed_repeats():
    legacy = np.random.Generator(np.random.MT19937(0))
    first = sample_risk(*log_losses(), c=0.5, rng=0)
    assert stats.ks_2samp(sample_risk(*log_losses(), c=0.5, rng=legacy), first).pvalue > 1e-3
    np.testing.assert_array_equal(sample_risk(*log_losses(), c=0.5, rng=0), first)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"c": -1}, "c must be"),
        ({"c": np.nan}, "c must be"),
        ({"c": 1e30}, "at most"),
        ({"c": 1, "n_paths": 10**12}, "n_paths"),
        ({"c": 1, "n_paths": 2.5}, "n_paths"),
        ({"c": 1, "process": "cell_mean"}, "'cell-mean'"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(InputError, match=message):
        sample_risk(*log_losses(), **options)
