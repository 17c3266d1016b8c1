"""Circuit e beside pyloric-network-simulator 0.1.3; the gain from a second core; the memory of a sweep."""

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


def scaling():
    circuits = [pyloric.three_cell_circuit(strengths={"AB-LP": strength}) for strength in np.linspace(3, 100, 32)]
    pyloric.sweep(circuits[:2], 10.0)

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
    scaling()
    memory()
