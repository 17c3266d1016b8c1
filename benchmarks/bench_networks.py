"""Stochastic networks beside bayesian-torch 0.5.0: the same threads, optimiser and batches, timed in turns."""

import copy
import json
import math
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable

import torch
from harness import figure, seconds
from torch import nn

from misspec.nn import fit, loss, predict, stochastic
from misspec.nn.presets import ResNet20

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
BATCH, DRAWS, N_DATA = 128, 5, 60_000
Work = Callable[[], object]


def feed_forward() -> nn.Module:
    layers = [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*layers).to(DEVICE)


def converted(network: nn.Module) -> nn.Module:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from bayesian_torch.models.dnn_to_bnn import dnn_to_bnn

    peer = copy.deepcopy(network)
    prior = {"prior_mu": 0.0, "prior_sigma": 1.0, "posterior_mu_init": 0.0, "posterior_rho_init": -3.0}
    dnn_to_bnn(peer, prior | {"type": "Reparameterization", "moped_enable": False})
    return peer.to(DEVICE)


def stepper(model: nn.Module, objective: Callable[[], torch.Tensor]) -> Work:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        objective().backward()
        optimizer.step()

    return step


def our_step(network: nn.Module, x: torch.Tensor, y: torch.Tensor) -> Work:
    model = stochastic(network)
    return stepper(
        model, lambda: loss(model.likelihood(model(x, samples=DRAWS), y), model.kl(), objective="ml", n_data=N_DATA)
    )


def peer_step(network: nn.Module, x: torch.Tensor, y: torch.Tensor, *, kl_once: bool) -> Work:
    """The paper's Listing 1: a pass for each draw, which also computes the KL unless ``kl_once``."""
    peer = converted(network)
    layers = [layer for layer in peer.modules() if hasattr(layer, "kl_loss")]

    def objective() -> torch.Tensor:
        log_likelihood = []
        for draw in range(DRAWS):
            log_likelihood.append(torch.distributions.Categorical(logits=peer(x)).log_prob(y))
            if draw == 0 or not kl_once:
                kl = sum(layer.kl_loss() for layer in layers)
        return kl / N_DATA - (torch.logsumexp(torch.stack(log_likelihood), 0) - math.log(DRAWS)).mean()

    return stepper(peer, objective)


def in_turns(works: dict[str, Work], *, rounds: int, calls: int = 1) -> dict[str, float]:
    """The median seconds of a call. Taking turns spreads any other load on the machine evenly."""
    clock = time.process_time if DEVICE.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter

    def turn(work: Work) -> None:
        for _ in range(calls):
            work()
        if DEVICE.type != "cpu":
            torch.accelerator.synchronize()

    times = [
        {name: seconds(lambda work=work: turn(work), repeats=1, clock=clock) for name, work in works.items()}
        for _ in range(rounds + 1)
    ]
    return {name: statistics.median(row[name] for row in times[1:]) / calls for name in works}


def training() -> None:
    print("A training step of the 784-256-128-10 net, 128 examples, 5 draws")
    network, steps = feed_forward(), 40
    inputs, labels = torch.rand(steps * BATCH, 784, device=DEVICE), torch.randint(10, (steps * BATCH,), device=DEVICE)
    x, y, plain = inputs[:BATCH], labels[:BATCH], feed_forward()
    works = {
        "misspec": our_step(network, x, y),
        "bayesian-torch, Listing 1": peer_step(network, x, y, kl_once=False),
        "bayesian-torch, its KL computed once": peer_step(network, x, y, kl_once=True),
        "the plain deterministic net": stepper(plain, lambda: nn.functional.cross_entropy(plain(x), y)),
    }
    times = in_turns(works, rounds=7, calls=5)
    for name, taken in times.items():
        figure(name, 1000 * taken, "ms")
    figure("speed-up over Listing 1", times["bayesian-torch, Listing 1"] / times["misspec"], "×", at_least=5)
    figure("speed-up over the KL computed once", times["bayesian-torch, its KL computed once"] / times["misspec"], "×")

    model = stochastic(network)
    loops = {
        "bare": lambda: [works["misspec"]() for _ in range(steps)],
        "fit": lambda: fit(model, (inputs, labels), epochs=1, rng=0),
    }
    times = in_turns(loops, rounds=3)
    figure(f"what fit adds to {steps} bare steps", 100 * (times["fit"] / times["bare"] - 1), "%", at_most=10)


def prediction() -> None:
    print("Prediction for 2,048 examples, 100 draws")
    network, x = feed_forward(), torch.rand(2048, 784, device=DEVICE)
    model, peer = stochastic(network), converted(network).eval()

    @torch.no_grad()
    def by_peer(batch: int, draws: int) -> torch.Tensor:
        return torch.cat([sum(peer(part).softmax(1) for _ in range(draws)) / draws for part in x.split(batch)])

    trial = in_turns({size: lambda size=size: by_peer(size, 3) for size in (256, 512, 1024, 2048)}, rounds=3)
    best = min(trial, key=trial.get)
    times = in_turns({"ours": lambda: predict(model, x, rng=0), "peer": lambda: by_peer(best, 100)}, rounds=7)
    figure("misspec", times["ours"], "s")
    figure(f"bayesian-torch at its best batch size, {best}", times["peer"], "s")
    figure("speed-up", times["peer"] / times["ours"], "×", at_least=4.5)


def memory() -> None:
    """Measured first, since a child process starts with its parent's peak."""
    print("Memory of a prediction with 100 draws")
    growth = subprocess.run([sys.executable, __file__, "growth"], capture_output=True, text=True, check=True).stdout
    figure("more peak memory for 20,000 examples than for 2,000", float(growth), "MB", at_most=40)
    figure("  the outputs of all draws for those examples alone would take", 18_000 * 100 * 10 * 4 / 1e6, "MB")


def print_growth() -> None:
    model, x, peaks = stochastic(feed_forward()), torch.rand(20_000, 784), []
    for count in (2_000, 20_000):
        predict(model, x[:count], rng=0)
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
    print(peaks[1] - peaks[0])


def convolutions() -> None:
    print("A training step of ResNet20, 16 examples, 5 draws")
    network = ResNet20().to(DEVICE)
    x, y = torch.rand(16, 3, 32, 32, device=DEVICE), torch.randint(10, (16,), device=DEVICE)
    works = {
        "ours": our_step(network, x, y),
        "listing": peer_step(network, x, y, kl_once=False),
        "once": peer_step(network, x, y, kl_once=True),
    }
    times = in_turns(works, rounds=7)
    figure("misspec", times["ours"], "s")
    figure("speed-up over Listing 1", times["listing"] / times["ours"], "×", at_least=1.3)
    figure("speed-up over the KL computed once", times["once"] / times["ours"], "×")


def command() -> None:
    print("misspec train digits, beside one busy process")
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            line, started = ["-m", "misspec", "train", "digits", "--out", folder, "--json"], time.perf_counter()
            printed = subprocess.run([sys.executable, *line], capture_output=True, text=True, check=True).stdout
            figure("wall time, with the imports", time.perf_counter() - started, "s", at_most=10)
        finally:
            busy.kill()
    result = json.loads(printed)
    figure(f"test accuracy, after trying {len(result['search'])} values of λ", 100 * result["scores"]["accuracy"], "%")
    figure("test NLL", result["scores"]["nll"])


if __name__ == "__main__":
    torch.manual_seed(0)
    if sys.argv[1:] == ["growth"]:
        print_growth()
    else:
        print(f"Device: {DEVICE}, {torch.get_num_threads()} threads")
        for part in (memory, training, prediction, convolutions, command):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part()
