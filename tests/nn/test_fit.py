import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset

from misspec import InputError
from misspec.nn import DivergenceError, fit, loss, predict, stochastic

FIXTURES = Path(__file__).parents[1] / "fixtures"


def assert_same(first, second, **tolerance):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), **(tolerance or {"rtol": 0, "atol": 0}))


def loader(data, **options):
    return DataLoader(TensorDataset(*map(torch.as_tensor, data)), batch_size=32, **options)


def stop_at(last):
    def schedule(epoch):
        if epoch == last:
            raise KeyboardInterrupt
        return 1.0

    return schedule


@pytest.mark.parametrize("estimator", ["local", "weights"])
def test_vi_finds_the_exact_posterior_of_linear_regression(estimator):
    rng = np.random.default_rng(0)
    lengths, noise, prior = np.array([0.5, 1.0, 3.0]), 0.7, 0.8
    x = np.linalg.qr(rng.normal(size=(12, 3)))[0] * lengths
    y = x @ [1.0, -2.0, 0.5] + noise * rng.normal(size=12)
    variance = 1 / (lengths**2 / noise**2 + 1 / prior**2)
    options = {"likelihood": "gaussian", "noise_std": noise, "prior_std": prior, "init_std": 0.4}
    model = stochastic(nn.Linear(3, 1, bias=False), estimator=estimator, **options)
    fit(model, (x, y), objective="vi", samples=2000, epochs=200, learning_rate=0.05, schedule="cosine", rng=0)
    weights = model.weights()["weight"]
    np.testing.assert_allclose(weights.mean[0], variance * (x.T @ y) / noise**2, atol=0.01)
    np.testing.assert_allclose(weights.std[0], np.sqrt(variance), rtol=0.015)


@pytest.mark.parametrize("reduction", ["sum", "tensor-mean"])
@pytest.mark.parametrize("posterior", ["mean-field", "matrix-normal"])
@pytest.mark.parametrize("objective", ["vi", "ml"])
def test_fit_takes_the_steps_of_a_loop_over_the_public_loss(mlp, blobs, objective, posterior, reduction, monkeypatch):
    monkeypatch.setattr("misspec.nn.training._steps.torch_generator", lambda *_: torch.Generator().manual_seed(5))
    options = {"posterior": posterior, "prior_std": 0.5, "prior_mean": "weights", "init_std": 0.3}
    ours, theirs = (stochastic(mlp().double(), **options) for _ in range(2))
    settings = {"objective": objective, "kl_weight": 0.3}
    history = fit(ours, loader(blobs), epochs=1, learning_rate=0.05, kl_reduction=reduction, **settings)

    optimizer, noise, e_ln = torch.optim.Adam(theirs.parameters(), lr=0.05), torch.Generator().manual_seed(5), 0
    for x, y in loader(blobs):
        optimizer.zero_grad()
        log_likelihood = theirs.likelihood(theirs(x, samples=5, rng=noise), y)
        n_data = 90 if reduction == "sum" else 32
        loss(log_likelihood, theirs.kl(reduction=reduction), n_data=n_data, **settings).backward()
        optimizer.step()
        e_ln += log_likelihood.mean(0).sum().item() / 90
    assert_same(ours, theirs, rtol=1e-7, atol=1e-9)
    assert history.loc[1, ["e_ln", "kl"]].tolist() == pytest.approx([e_ln, theirs.kl().item()])


def test_the_history_and_the_global_state(mlp, blobs):
    model, state = stochastic(nn.Sequential(nn.Dropout(0.1), mlp())).eval(), torch.get_rng_state()
    history = fit(model, blobs, validation=loader(blobs), epochs=12, batch_size=32, learning_rate=0.03, rng=0)
    assert torch.equal(state, torch.get_rng_state())
    assert not model.training
    assert history.index.tolist() == list(range(1, 13))
    assert history["step"].iloc[-1] == 36
    assert (history["e_ln"] < history["ln_e"]).all()
    np.testing.assert_allclose(history["loss"], history["kl"] / 90 - history["ln_e"])
    assert history["validation_accuracy"].iloc[-1] > 0.9
    assert history["validation_nll"].iloc[-1] == pytest.approx(model.loss(blobs).mean(), rel=0.15)


@pytest.mark.parametrize(
    "form",
    [
        lambda data: data,
        lambda data: loader(data, shuffle=True),
        lambda data: loader(data, shuffle=True, generator=torch.Generator().manual_seed(2)),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(mlp, blobs, tmp_path, form):
    def run(schedule, rng=0, **options):
        model = stochastic(nn.Sequential(nn.Dropout(0.2), nn.BatchNorm1d(4), mlp()))
        return model, fit(model, form(blobs), epochs=4, batch_size=32, schedule=schedule, rng=rng, **options)

    unbroken, history = run(stop_at(9))
    with pytest.raises(KeyboardInterrupt):
        run(stop_at(2), checkpoint=tmp_path / "c.safetensors")
    resumed, resumed_history = run(stop_at(1), rng=None, checkpoint=tmp_path / "c.safetensors")
    assert_same(resumed, unbroken)
    pd.testing.assert_frame_equal(resumed_history, history, check_exact=True)


def test_a_checkpoint_of_another_run_is_refused_and_kept(mlp, blobs, tmp_path):
    path = tmp_path / "c.safetensors"
    fit(stochastic(mlp()), blobs, epochs=2, checkpoint=path, rng=0)
    stored = path.read_bytes()
    for model, data, options, message in [
        (stochastic(mlp()), blobs, {"objective": "vi"}, r"another objective \('ml', not 'vi'\)"),
        (stochastic(mlp(), prior_std=2), blobs, {}, "another prior_std"),
        (stochastic(mlp()), (blobs[0] + 1, blobs[1]), {}, "other data"),
        (stochastic(mlp()), blobs, {"class_weights": [1, 2, 1]}, "another class_weights"),
        (stochastic(mlp(outputs=4)), blobs, {}, "another architecture"),
        (stochastic(mlp()), blobs, {"epochs": 1}, "already at epoch 2"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(model, data, checkpoint=path, **options)
    assert path.read_bytes() == stored


def test_a_checkpoint_knows_every_row_of_its_data(mlp, tmp_path):
    x, y = np.zeros((200, 4)), np.arange(200) % 3
    fit(stochastic(mlp()), (x, y), epochs=1, checkpoint=tmp_path / "c")
    x[101, 2] = 1
    with pytest.raises(InputError, match="other data"):
        fit(stochastic(mlp()), (x, y), epochs=2, checkpoint=tmp_path / "c")


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    path = tmp_path / "c.safetensors"
    path.write_bytes((FIXTURES / "checkpoint-v1" / "checkpoint.safetensors").read_bytes())
    model = stochastic(nn.Linear(1, 1), likelihood="gaussian")
    history = fit(model, ([[0.0], [1.0]], [0.0, 2.0]), epochs=3, checkpoint=path)
    assert history["step"].tolist() == [1, 2, 3]
    assert history.loc[2, "kl"] == pytest.approx(5.134951)
    assert history.loc[3, "kl"] == pytest.approx(5.134951, abs=0.01)


def test_a_nan_loss_names_its_step_and_keeps_the_last_good_epoch(mlp, blobs, tmp_path):
    calls = iter(range(1, 100))
    options = {"batch_size": 32, "rng": 0, "checkpoint": tmp_path / "c.safetensors"}
    model, good = stochastic(mlp()), stochastic(mlp())
    with pytest.raises(DivergenceError, match=r"NaN at step 8 \(epoch 3\).*back at epoch 2.*c\.safetensors"):
        fit(model, blobs, epochs=5, augment=lambda x, _: x * math.nan if next(calls) == 8 else x, **options)
    fit(good, blobs, epochs=2, batch_size=32, rng=0)
    assert_same(model, good)
    restored = stochastic(mlp())
    fit(restored, blobs, epochs=2, augment=lambda x, _: x * math.nan, **options)
    assert_same(restored, good)


class Three(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.words, self.image = nn.Linear(2, 2), nn.EmbeddingBag(5, 2), nn.Conv1d(1, 2, 3)

    def forward(self, table, words, image):
        return self.table(table) + self.words(words) + self.image(image).mean(2)


@pytest.mark.parametrize(
    "form", [list, tuple, lambda parts: dict(zip(("table", "words", "image"), parts, strict=True))]
)
def test_several_inputs(form):
    parts = torch.randn(40, 2), torch.randint(5, (40, 3)), torch.randn(40, 1, 6)
    model, y = stochastic(Three()), (parts[0][:, 0] > 0).long()
    fit(model, (form(parts), y), epochs=15, samples=2, learning_rate=0.1, kl_weight=0.1, rng=0)
    fit(model, loader((*parts, y)), epochs=1, rng=0)
    assert (predict(model, form(parts), samples=10, rng=0).labels == y.numpy()).mean() > 0.85


def test_input_dependent_noise_is_learnt():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(1000, 1))
    model = stochastic(nn.Linear(1, 2), likelihood="heteroscedastic")
    y = rng.normal(x[:, 0], 0.3 + x[:, 0])
    fit(model, (x, y), objective="vi", epochs=250, batch_size=1000, learning_rate=0.2, schedule="cosine", rng=0)
    np.testing.assert_allclose(np.sqrt(predict(model, [[0], [1]], rng=0).aleatoric), [0.3, 1.3], rtol=0.1)


def test_the_size_of_the_training_set_is_never_guessed(mlp, blobs):
    class Stream(IterableDataset):
        def __iter__(self):
            return zip(*blobs, strict=True)

    with pytest.raises(InputError, match="n_data is missing"):
        fit(stochastic(mlp()), DataLoader(Stream(), batch_size=45))
    for data, options in [
        (DataLoader(Stream(), batch_size=45), {"n_data": 20}),
        (loader(blobs, sampler=SubsetRandomSampler(range(20))), {}),
    ]:
        row = fit(stochastic(mlp()), data, epochs=1, **options).loc[1]
        assert row["loss"] + row["ln_e"] == pytest.approx(row["kl"] / 20)


def test_bad_data_are_named_before_any_training(mlp, blobs):
    x, y = blobs
    holed = x.copy()
    holed[41, 2] = np.nan
    for data, message in [
        ((holed, y), "data: the inputs: row 41, at index 2, is nan"),
        ((x, np.where(np.arange(90) == 77, 3, y)), "data: The label in row 77 is 3"),
        ((x, np.eye(3)[y]), r"shape \(90, 3\).*\(90,\)"),
        ((x, y[:-1]), "90 in the inputs, 89 in the targets"),
        ((x[:, :3], y), r"cannot take inputs of shape \(90, 3\)"),
        ((x[:0], y[:0]), "one row for each example"),
        (x, r"expected a pair \(x, y\)"),
    ]:
        model = stochastic(mlp())
        with pytest.raises(InputError, match=message):
            fit(model, data)
        assert_same(model, stochastic(mlp()))
    with pytest.raises(InputError, match="row 41"):
        fit(stochastic(mlp()), loader((holed, y)))
    with pytest.raises(InputError, match=r"misspec\.nn\.stochastic"):
        fit(mlp(), blobs)


@pytest.mark.parametrize("scaled", [False, True])
def test_mixed_precision_follows_full_precision(mlp, blobs, scaled):
    options, seen = {"epochs": 5, "batch_size": 32, "learning_rate": 0.03, "rng": 0}, set()
    full, mixed = stochastic(mlp(), estimator="weights"), stochastic(mlp(), estimator="weights")
    mixed.network.register_forward_hook(lambda _, __, outputs: seen.add(outputs.dtype))
    fit(full, blobs, **options)
    AcceleratorState._reset_state(True)
    try:
        accelerator = Accelerator(mixed_precision="bf16", cpu=True)
        if scaled:  # as for float16 on a GPU
            accelerator.scaler = torch.amp.GradScaler("cpu")
        fit(mixed, blobs, accelerator=accelerator, **options)
    finally:
        AcceleratorState._reset_state(True)
    assert torch.bfloat16 in seen
    assert_same(mixed, full, rtol=0, atol=0.02)


SCRIPT = """
import sys, numpy as np, torch
from misspec.nn import fit, save, stochastic
def trained():
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, 2)).double()
    net.unused = torch.nn.Parameter(torch.ones(1).double())
    model, x = stochastic(net, estimator="weights", init_std=0.3), np.random.default_rng(0).normal(size=(15, 3))
    return model, fit(model, (x, x[:, 0] > 0), epochs=3, batch_size=7, learning_rate=0.05, rng=0)
if __name__ == "__main__":
    model, history = trained()
    assert torch.distributed.get_backend() == "gloo" and torch.distributed.get_world_size() == 2
    torch.save((model.state_dict(), history["loss"].tolist()), f"{sys.argv[1]}/{torch.distributed.get_rank()}.pt")
    normed = stochastic(torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)))
    x = np.random.default_rng(0).normal(size=(16, 3))
    scores = fit(normed, (x, x[:, 0] > 0), validation=(x, x[:, 1] > 0), epochs=2, batch_size=8, patience=1)
    alone = normed.loss((x, x[:, 0] > 0)).tolist()
    shared = normed.state_dict(), scores.values.tolist(), alone
    torch.save(shared, f"{sys.argv[1]}/normed{torch.distributed.get_rank()}.pt")
    torch.distributed.destroy_process_group()
"""


def test_two_gloo_processes_train_as_one(tmp_path):
    """Batches of 7, 7 and 1 are shared unevenly, and leave one process idle."""
    (tmp_path / "script.py").write_text(SCRIPT)
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    command = [sys.executable, *launch, tmp_path / "script.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert done.returncode == 0, done.stderr
    torch.testing.assert_close(*(torch.load(tmp_path / f"normed{rank}.pt") for rank in range(2)), rtol=0, atol=0)
    namespace = {"__name__": "alone"}
    exec(SCRIPT, namespace)
    model, history = namespace["trained"]()
    for rank in range(2):
        state, losses = torch.load(tmp_path / f"{rank}.pt")
        torch.testing.assert_close(state, model.state_dict(), rtol=1e-9, atol=1e-11)
        assert losses == pytest.approx(history["loss"].tolist())
