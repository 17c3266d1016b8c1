import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import misspec
from misspec.nn import stochastic


@pytest.mark.parametrize(
    ("likelihood", "outputs"), [("gaussian", 2), ("poisson", 1), ("categorical", 3), ("bernoulli", 2)]
)
def test_a_network_passes_on_its_own_simulations_and_fails_on_others(likelihood, outputs):
    torch.manual_seed(0)
    layer, x = torch.nn.Linear(2, outputs), torch.randn(1500, 2)
    layer.weight.data[:, 1] = torch.tensor([1.0, -1.0, 0.0])[:outputs]
    model = stochastic(layer, likelihood=likelihood)
    y = model.simulate((x, None), rng=0)[1]
    result = misspec.check(model, (x, y), rng=0)
    assert not result.findings
    assert stats.kstest(result.residuals.ravel(), "norm").pvalue > 0.001
    bent = x.clone()
    bent[:, 1] = x[:, 1].abs()
    first = misspec.check(model, (x, model.simulate((bent, None), rng=0)[1]), rng=0).findings[0]
    assert (first.kind, first.column) == ("shape", "x1")


def test_a_run_is_checked_in_the_names_and_units_of_its_table(cli, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(size=1500), "plant": rng.choice(["north", "south"], 1500)})
    table["cost"] = 5000 + rng.normal(0, np.where(table.plant == "south", 500, 100))
    table.to_csv(tmp_path / "costs.csv", index=False)
    trained = cli(
        "train", tmp_path / "costs.csv", "--target", "cost", "--epochs", 1, "--kl-weight", 1, "--out", tmp_path / "run"
    )
    assert trained.code == 0, trained.err
    found = cli("check", tmp_path / "run", "--json").json
    assert found["columns"] == ["size", "plant"]
    spread = next(each for each in found["findings"] if each["kind"] == "spread")
    assert spread["column"] == "plant"
    # After one epoch the network's mean is still off, and that adds to the scatter about it.
    assert cli("predict", tmp_path / "run", tmp_path / "costs.csv", "--out", tmp_path / "predicted.csv").code == 0
    misses = (table.cost - pd.read_csv(tmp_path / "predicted.csv")["mean"])[table.plant == "south"]
    stated = float(spread["text"].split(" for south")[0].split()[-1])
    assert stated == pytest.approx(np.sqrt((misses**2).mean()), rel=0.15)
