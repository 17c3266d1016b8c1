"""Circuit e beside pyloric-network-simulator 0.1.3; a sweep beside single runs, on two cores, and its memory."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace

import numpy as np
from harness import figure, peak_bytes, seconds

from misspec.neuro import pyloric

CIRCUIT = pyloric.three_cell_circuit()
SYNAPSES = ("AB-LP", "PD-LP", "AB-PY", "PD-PY", "LP-PD", "LP-PY", "PY-LP")
FIRST_CALL = """
import time
from misspec.neuro import pyloric
start = time.process_time()
pyloric.simulate(pyloric.three_cell_circuit(), 1.0)
print(time.process_time() - start)
"""


def first_calls():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for what in ("misspec: first call ever, which compiles", "misspec: first call of a later process"):
            figure(what, float(subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment)), "s")


def ours(circuit, duration, **options):
    """CPU seconds per simulated second."""
    return (
        seconds(lambda: pyloric.simulate(circuit, duration, sample_interval=1.0, **options), repeats=9) / duration * 1e3
    )


def peer(duration):
    """The same from the peer, which keeps AB and PD apart and integrates the equations of variant "rl"."""
    from pyloric_network_simulator import prinz2004

    model = prinz2004.Prinz2004(
        pop_sizes={"PD": 1, "AB": 1, "LP": 1, "PY": 1},
        gs=np.array([[0, 0, 30, 0], [0, 0, 30, 0], [30, 30, 0, 30], [3, 10, 1, 0]], float),
        g_ion=prinz2004.neuron_models.loc[["AB/PD 2", "AB/PD 2", "LP 4", "PY 1"]],
    )
    cold = prinz2004.State.cold_initialized(4)

    def run(stop):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)  # its rejected steps overflow
            return seconds(lambda: model.integrate(0, cold, np.arange(stop + 1.0)), repeats=1)

    figure("peer: first call, which compiles", run(1), "s")
    return run(duration) / duration * 1e3


def speed(duration):
    pyloric.simulate(CIRCUIT, 1.0)
    before, theirs, after = ours(CIRCUIT, duration), peer(duration), ours(CIRCUIT, duration)
    default = (before + after) / 2
    figure("peer: CPU time per simulated second", theirs, "s")
    figure("misspec: CPU time per simulated second", default * 1e3, "ms")
    figure("misspec: the same at tolerance 1e-10", ours(CIRCUIT, duration, tolerance=1e-10) * 1e3, "ms")
    figure("speed-up on one core", theirs / default, "x", at_least=500)
    figure("the same against the higher aim", theirs / default, "x", at_least=3000)
    figure(
        "speed-up with the peer's synapses (variant rl)", theirs / ours(replace(CIRCUIT, variant="rl"), duration), "x"
    )


def database(size):
    """A sample of the 20 million circuits of Prinz et al. (2004)."""
    rng = np.random.default_rng(0)
    return [
        pyloric.three_cell_circuit(
            ab_pd=f"AB/PD {rng.integers(1, 6)}",
            lp=f"LP {rng.integers(1, 6)}",
            py=f"PY {rng.integers(1, 7)}",
            strengths={name: rng.choice([0, 3, 10, 30, 100] + [1] * name.endswith("PY")) for name in SYNAPSES},
        )
        for _ in range(size)
    ]


def lanes():
    """Against one circuit at a time, which is how `simulate` runs and how the first release swept."""
    circuits, duration = database(128), 4000
    pyloric.sweep(circuits[:8], 10.0)

    def singly(some, **options):
        return [pyloric.simulate(circuit, duration, sample_interval=None, **options) for circuit in some]

    def abreast(**options):
        return seconds(lambda: pyloric.sweep(circuits, duration, n_jobs=1, **options), repeats=1)

    def silent(spikes, time):
        return any(not len(train) or train[-1] < time - 2000 for train in spikes.values()) and time >= 2000

    # In turns, because a shared processor's speed drifts.
    turns = [(seconds(lambda k=k: singly(circuits[k::4]), repeats=1), abreast()) for k in range(4)]
    alone, together = np.sum(turns, axis=0) / [1, 4]
    figure("128 circuits of the database for 4 s, one at a time", len(circuits) / alone, "per s")
    figure("the same as a sweep on one core", len(circuits) / together, "per s")
    figure("speed-up from the lanes", alone / together, "x", at_least=3)
    figure("speed-up at a tolerance of 3e-5, as in a fit's search", alone / abreast(tolerance=3e-5), "x")
    figure("the same, giving up on circuits with a silent cell", alone / abreast(tolerance=3e-5, give_up=silent), "x")

    some = circuits[:32]
    exact = singly(some, tolerance=1e-10)
    swept = pyloric.sweep(some, duration, sample_interval=duration, n_jobs=1).traces.values()
    errors = [list(map(spike_error, traces, exact)) for traces in (singly(some), swept)]
    for name, statistic in {"median": np.median, "ninth decile": lambda values: np.quantile(values, 0.9)}.items():
        figure(f"largest error of a circuit's spikes, {name} of 32, one at a time", statistic(errors[0]), "ms")
        figure("the same in a sweep", statistic(errors[1]), "ms")


def spike_error(trace, exact):
    pairs = [zip(trace.spikes[cell], exact.spikes[cell], strict=False) for cell in exact.spikes]
    return max(abs(ours - theirs) for pair in pairs for ours, theirs in pair)


def scaling():
    circuits = [pyloric.three_cell_circuit(strengths={"AB-LP": strength}) for strength in np.linspace(3, 100, 32)]
    pyloric.sweep(circuits[:8], 10.0)

    def sweep_time(n_jobs):
        return seconds(lambda: pyloric.sweep(circuits, 10_000, n_jobs=n_jobs), repeats=1, clock=time.perf_counter)

    # In turns, because a shared processor's speed drifts.
    one, two = np.median([(sweep_time(1), sweep_time(2)) for _ in range(5)], axis=0)
    figure("sweep of 10 s circuits on one core", len(circuits) / one, "per s")
    figure("two cores against one", one / two, "x", at_least=1.7)


def memory():
    # The kernel allocates nothing, so NumPy's allocations are the whole of it.
    noise = pyloric.InputNoise(0.01, 10.0)
    pyloric.sweep([CIRCUIT], 10.0, noise=noise, n_jobs=1)  # imports and tables are not the sweep's memory
    peaks = {}
    for stop in (5, 250, 1000):
        peaks[stop] = peak_bytes(lambda stop=stop: pyloric.sweep([CIRCUIT], stop * 1e3, noise=noise, n_jobs=1, rng=0))
        figure(f"peak memory of a sweep over {stop:,} simulated seconds", peaks[stop] / 1e3, "kB")
    # The buffer of the latest spikes is full for every cell by 250 s.
    figure("growth from 250 to 1,000 seconds", peaks[1000] / peaks[250], "x", at_most=1.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duration", type=int, default=2000, help="ms simulated from the cold state by both")
    print("The pyloric circuit")
    speed(parser.parse_args().duration)
    first_calls()
    lanes()
    scaling()
    memory()
