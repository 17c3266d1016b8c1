"""Any data whose observations are windows of bins get their verdict at other widths too."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

import misspec
from misspec import Losses, MisspecWarning


@dataclass
class Signal:
    values: np.ndarray
    window: float
    dt = 0.1

    def in_bins(self):
        return replace(self, window=self.dt)


@dataclass
class Level:
    mean: float

    def loss(self, data):
        return -stats.norm.logpdf(data.values, self.mean).reshape(-1, round(data.window / data.dt)).mean(axis=1)

    def simulate(self, data, *, rng):
        return replace(data, values=rng.normal(self.mean, 1, len(data.values)))


VALUES = np.random.default_rng(0).normal(size=4000)


@pytest.mark.filterwarnings("ignore:Whether")
def test_the_scan_gives_what_a_comparison_at_each_width_gives():
    models = {"true": Level(0), "off": Level(0.6)}
    verdicts = {width: misspec.compare(models, Signal(VALUES, width), rng=0) for width in (0.1, 2, 20)}
    for own, verdict in verdicts.items():
        found, bins = verdict.windows, Signal(VALUES, 0.1)
        assert f"by {(models['off'].loss(bins) - models['true'].loss(bins)).sum():.0f} nats" in verdict.reasons["off"]
        assert (found.width, found.rejected.index.tolist()) == (own, [0.1, 0.2, 0.5, 1, 2, 5, 10, 20])
        assert found.rejected.loc[own].to_dict() == (~verdict.table["kept"]).to_dict()
        for width, direct in verdicts.items():
            assert found.probability.loc[width, "off"] == pytest.approx(direct.probability.loc["true", "off"], abs=0.04)


def test_a_rejection_that_depends_on_the_width_is_a_warning():
    with pytest.warns(
        MisspecWarning, match=r"'off' is ruled out depends on the width.* to 20 s, but kept (at|from) 0\.1"
    ):
        verdict = misspec.compare({"true": Level(0), "off": Level(0.4)}, Signal(VALUES, 20), rng=0)
    assert verdict.to_dict()["windows"]["holds"] is False


def test_a_verdict_that_holds_says_so_without_a_warning():
    verdict = misspec.compare({"one": Level(0.02), "other": Level(-0.02)}, Signal(VALUES, 0.4), rng=0)
    assert verdict.windows.holds
    assert "windows of 0.4 s. The verdict is the same for all widths tried, from 0.1 to 20 s." in str(verdict)


def test_losses_cannot_be_scored_at_other_widths():
    data = Signal(VALUES, 1)
    fixed = Losses(Level(0.02).loss(data), Level(0).loss(Signal(np.random.default_rng(1).normal(size=40_000), 1)))
    assert misspec.compare({"model": Level(-0.02), "fixed": fixed}, data, rng=0).windows is None
