"""Population models beside NEST, on one core: speed of both levels, cost of a fit, and growth with duration."""

import os
import statistics
import time
import warnings

import numpy as np
import pandas as pd
from harness import figure, peak_bytes, seconds

from misspec import MisspecWarning
from misspec.neuro import population
from misspec.neuro.population.mesoscopic import _recursion

os.environ["PYNEST_QUIET"] = "1"
import nest

CAPACITANCE = 250.0  # pF; it cancels out
COLUMN = population.two_populations()


def reset_nest(step):
    nest.ResetKernel()
    nest.verbosity = nest.VerbosityLevel.ERROR
    nest.set(resolution=1000 * step, local_num_threads=1, rng_seed=1)


def create(model, count, network, i, **own):
    """Nodes for population i, with what NEST's two models share, in its units: ms, pF, pA."""
    shared = {
        "C_m": CAPACITANCE,
        "E_L": 0.0,
        "I_e": CAPACITANCE / (1000 * network.tau_m[i]) * network.u_rest[i],
        "V_reset": network.u_r[i],
        "V_T_star": network.u_th[i],
        "Delta_V": network.delta_u[i],
        "lambda_0": network.c[i],
        "t_ref": 1000 * network.t_ref[i],
        "tau_sfa": (1000 * network.tau_theta[i]).tolist(),
        "q_sfa": (network.j_theta[i] / network.tau_theta[i]).tolist(),
        "tau_syn_ex": 1000 * network.tau_s[0],
        "tau_syn_in": 1000 * network.tau_s[1],
    }
    return nest.Create(model, count, params=shared | own)


def nest_synapse(network, target, source, share=1.0):
    weight = share * CAPACITANCE * network.w[target, source] / (1000 * network.tau_s[source])
    return {"weight": weight, "delay": 1000 * network.delay[source]}


def nest_mesoscopic(model):
    """Build the model in NEST, and return a function that gives the spikes of E so far."""
    network = model.network
    reset_nest(model.dt)
    nodes = [
        create("gif_pop_psc_exp", 1, network, i, N=size, tau_m=1000 * network.tau_m[i], len_kernel=model.history[i])
        for i, size in enumerate(network.sizes.values())
    ]
    for node in nodes:
        node.BinoRand = True
    meter = nest.Create("multimeter", params={"record_from": ["n_events"], "interval": 1000 * model.dt})
    for target, node in enumerate(nodes):
        nest.Connect(meter, node)
        for source, sender in enumerate(nodes):
            nest.Connect(sender, node, syn_spec=nest_synapse(network, target, source, network.p[target, source]))
    return lambda: meter.events["n_events"][meter.events["senders"] == nodes[0].global_id].sum()


def nest_microscopic(micro):
    network = micro.network
    reset_nest(micro.step)
    leak = CAPACITANCE / (1000 * network.tau_m)
    nodes = [
        create("gif_psc_exp", size, network, i, g_L=leak[i], V_m=network.u_rest[i])
        for i, size in enumerate(network.sizes.values())
    ]
    recorders = nest.Create("spike_recorder", 2)
    for target, node in enumerate(nodes):
        nest.Connect(node, recorders[target])
        for source, sender in enumerate(nodes):
            rule = {"rule": "pairwise_bernoulli", "p": network.p[target, source]}
            nest.Connect(sender, node, rule, nest_synapse(network, target, source))
    return lambda: recorders[0].n_events


def race(title, ours, build_nest, duration, dt, target):
    """Both record their spikes; neither is charged for building the network or for compiling."""
    current = np.zeros((round(duration / dt), 2))
    trial = ours.simulate(current, rng=0)
    own, theirs = [], []
    for _ in range(3):
        spikes_in_nest = build_nest(ours)
        theirs.append(seconds(lambda: nest.Simulate(1000.0 * duration), repeats=1))
        own.append(seconds(lambda: ours.simulate(current, rng=0), repeats=1))
    print(title)
    figure("misspec, CPU time for a simulated second", 1000 * statistics.median(own) / duration, "ms")
    figure("NEST", 1000 * statistics.median(theirs) / duration, "ms")
    figure("spikes of E, misspec over NEST (the same work)", trial.counts[:, 0].sum() / spikes_in_nest())
    figure("times as fast as NEST", statistics.median(theirs) / statistics.median(own), "×", at_least=target)


def fits():
    print("14 parameters, 10 s after 5 s of burn-in, history (150, 100): 10 records, 2 starts each")
    truth, heterogeneous = population.MesoscopicModel(COLUMN, history=(150, 100)), population.heterogeneous_network
    positive = [f"{kind}[{name}]" for kind in ("tau_m", "c", "delta_u", "tau_s") for name in "EI"]
    true_values = COLUMN.parameters
    for name in ("mesoscopic", "heterogeneous"):
        results, spent = [], 0.0
        for rng in np.random.default_rng(0).spawn(10):
            source = truth if name == "mesoscopic" else heterogeneous(rng=rng)
            data = source.simulate(population.sine_input(15, [0.25, 0.1], rng=rng), burn_in=5, rng=rng)
            # Weights of any sign, and every other value wrong by a factor of 2 to 5.
            starts = [
                {"w": rng.normal(0, 3, (2, 2))}
                | {
                    key: true_values[key] * rng.uniform(2, 5) ** rng.choice([-1, 1])
                    for key in [*positive, "j_theta[E]", "tau_theta[E]"]
                }
                for _ in range(2)
            ]
            spent -= time.process_time()
            with warnings.catch_warnings(action="ignore", category=MisspecWarning):
                results.append(population.fit(truth, data, starts=starts, max_passes=5000))  # 500 would cap the figure
            spent += time.process_time()
        table = pd.concat([result.starts for result in results])
        figure(f"{name} data: CPU time for a start", spent / len(table), "s")
        figure(f"{name} data: starts that converged", 100 * table["converged"].mean(), "%")
        figure(f"{name} data: median passes of a start", table["n_passes"].median())
        figure(f"{name} data: most passes of any start", table["n_passes"].max(), at_most=500)
        if name == "mesoscopic":
            best = [result.optima[0] for result in results]
            z = np.array([(o.parameters[key] - true_values[key]) / o.errors[key] for o in best for key in o.parameters])
            for width, share in [(1, 68), (2, 95)]:
                figure(
                    f"true values within {width} Laplace errors (ideally {share} %)", 100 * np.mean(abs(z) < width), "%"
                )


def growth():
    print("Growth with duration, from 10 s to 100 s")
    meso, micro = population.MesoscopicModel(COLUMN), population.MicroscopicNetwork(COLUMN, rng=0)
    short, long = np.zeros((10_000, 2)), np.zeros((100_000, 2))
    for name, model in {"mesoscopic": meso, "microscopic": micro}.items():
        times = [seconds(lambda m=model, c=current: m.simulate(c, rng=0), repeats=3) for current in (short, long)]
        figure(f"{name}: time grows by", times[1] / times[0], "×", at_most=13)
        peaks = [peak_bytes(lambda m=model, c=current: m.simulate(c, rng=0)) for current in (short, long)]
        figure(f"{name}: memory for each further bin and population", (peaks[1] - peaks[0]) / 180_000, "B", at_most=64)

    def beyond_output(current):
        counts = np.empty(current.shape)
        # Less the expected counts and the copy of the current.
        return peak_bytes(lambda: _recursion.run(meso._dynamics, current, counts, _recursion.DRAWN)) - 2 * counts.nbytes

    # Both take one call of the kernel: each call leaves about 1 KiB of numba's own for the garbage collector.
    brief, lasting = beyond_output(long[:3000]), beyond_output(long[:30_000])
    figure("mesoscopic state at 30 s", lasting / 1024, "KiB")
    figure("mesoscopic state grows from 3 s to 30 s by", lasting / brief, "×", at_most=1.01)


if __name__ == "__main__":
    print(f"NEST {nest.__version__}")
    for title, network, dt, history, duration in [
        ("two populations", COLUMN, 0.001, None, 20),
        ("two populations", COLUMN, 0.001, 100, 40),
        ("oscillatory network", population.oscillatory_populations(), 0.0005, None, 3),
    ]:
        model = population.MesoscopicModel(network, dt=dt, history=history, start="synchronous")
        race(f"Mesoscopic, {title}, history {model.history}", model, nest_mesoscopic, duration, dt, target=1)
    neurons = population.MicroscopicNetwork(COLUMN, rng=0)
    race("Microscopic, 547 neurons, steps of 0.2 ms", neurons, nest_microscopic, 4, 0.001, target=2)
    fits()
    growth()
