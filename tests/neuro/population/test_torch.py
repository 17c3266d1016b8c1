import numpy as np
import pytest
import torch

from misspec import InputError
from misspec.neuro.population import MesoscopicModel, Recording, fit, sine_input
from misspec.neuro.population.mesoscopic import _torch

CONTINUOUS = ["w", "p", "tau_m", "tau_s", "c", "delta_u", "j_theta", "tau_theta", "u_rest", "u_th", "u_r", "resistance"]


@pytest.fixture
def current():
    return sine_input(0.2, [0.5, -0.3, 1], frequency=7, rng=0)


def leaves(network):
    return {kind: torch.tensor(getattr(network, kind), requires_grad=True) for kind in CONTINUOUS}


@pytest.mark.parametrize("start", ["silent", "synchronous"])
@pytest.mark.parametrize("history", [(41, 2, 30), (3, 26, 230)])
def test_the_value_is_the_compiled_one(irregular, current, start, history):
    model = MesoscopicModel(irregular, history=history, start=start)
    data = model.simulate(current, rng=0)
    np.testing.assert_allclose(model.torch_log_likelihood(data, {}), model.log_likelihood(data), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("start", ["silent", "synchronous"])
def test_every_gradient_matches_finite_differences_of_the_compiled_form(irregular, current, start):
    network = irregular.with_parameters({"tau_s[a]": irregular.tau_m[1]})  # where the synaptic gain is 0/0
    model = MesoscopicModel(network, history=(30, 17, 24), start=start)
    data, tensors = model.simulate(current, burn_in=0.03, rng=0), leaves(network)
    model.torch_log_likelihood(data, tensors).sum().backward()
    for kind, tensor in tensors.items():
        values = getattr(network, kind)
        for index in np.ndindex(values.shape):
            step = np.zeros(values.shape)
            step[index] = 1e-5 * values[index]
            up, down = (model.with_parameters({kind: values + s}).log_likelihood(data).sum() for s in (step, -step))
            assert tensor.grad[index].item() * values[index] == pytest.approx((up - down) / 2e-5, rel=1e-5, abs=1e-4)


def test_the_gradient_reaches_the_input(irregular, current):
    model = MesoscopicModel(irregular, history=20)
    data, tensor = model.simulate(current, rng=0), torch.tensor(current, requires_grad=True)
    model.torch_log_likelihood(data, {}, current=tensor).sum().backward()
    step = np.random.default_rng(0).normal(0, 1e-5, current.shape)
    up, down = (model.loss(Recording(data.counts, data.sizes, current=current + s)).sum() for s in (step, -step))
    assert np.vdot(tensor.grad.numpy(), step) == pytest.approx((down - up) / 2, rel=1e-5)


def test_recomputing_blocks_of_ages_changes_no_gradient(irregular, current, monkeypatch):
    model = MesoscopicModel(irregular, history=(70, 10, 36))
    data, tensors = model.simulate(current, rng=0), leaves(irregular)
    kept = torch.autograd.grad(model.torch_log_likelihood(data, tensors).sum(), tensors.values())
    monkeypatch.setattr(_torch, "_CELLS_KEPT", 0)
    recomputed = torch.autograd.grad(model.torch_log_likelihood(data, tensors).sum(), tensors.values())
    torch.testing.assert_close(recomputed, kept)


def test_back_propagation_finds_the_optimum_of_fisher_scoring(column):
    truth = MesoscopicModel(column.with_parameters({"j_theta": 0, "tau_m": 0.005}), history=20)
    data = truth.simulate(sine_input(1, [0.25, 0.25], frequency=5, rng=0), burn_in=0.1, rng=0)
    wrong, free = truth.with_parameters({"c": 20, "w[E,I]": -2}), ["c", "w[E,I]"]
    fisher, backprop = (fit(wrong, data, free=free, starts=1, method=m).optima[0] for m in ("fisher", "backprop"))
    assert backprop.converged
    assert backprop.log_posterior == pytest.approx(fisher.log_posterior, abs=0.01)


def test_bad_tensors(irregular, current):
    model = MesoscopicModel(irregular, history=10)
    data = model.simulate(current, rng=0)
    for parameters, options, message in [
        ({"c[a]": 3.0}, {}, "must be tensors"),
        ({"c[a]": torch.tensor(-1.0)}, {}, "must be above 0"),
        ({"delay[a]": torch.tensor(0.002, requires_grad=True)}, {}, "whole bins"),
        ({}, {"current": torch.zeros(5, 3)}, r"shape \(200, 3\)"),
    ]:
        with pytest.raises(InputError, match=message):
            model.torch_log_likelihood(data, parameters, **options)
