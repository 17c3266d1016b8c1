"""The compiled step of the network of single neurons."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.neuro._compiled import cached_njit
from misspec.neuro.population._exp import capped_exp

# Keeps decaying variables clear of subnormal numbers, which many processors handle very slowly.
_FLOOR = 1e-200


class Neurons(NamedTuple):
    """All that stays the same from step to step. The last axis is the neuron, unless stated."""

    bounds: NDArray[np.int64]  # population i holds the neurons from bounds[i] to bounds[i + 1]
    population: NDArray[np.int64]
    delay: NDArray[np.int64]  # by source population
    synaptic_decay: Floats  # by source population
    first_target: NDArray[np.int64]  # neuron i sends to targets[first_target[i] : first_target[i + 1]]
    targets: NDArray[np.uint32]
    synaptic_gain: Floats  # (source population, neuron)
    leak: Floats
    resting_drive: Floats
    current_gain: Floats
    reset: Floats
    threshold: Floats
    sharpness: Floats
    step_hazard: Floats
    refractory: NDArray[np.int64]
    adaptation_decay: Floats  # (component, neuron)
    adaptation_jump: Floats  # (component, neuron)


class Membranes(NamedTuple):
    potential: Floats
    # A neuron fires when its summed hazard uses up an exponential draw. That has the law of a Bernoulli trial with
    # probability 1 - exp(-hazard · dt) in every step, and costs one random number a spike.
    budget: Floats
    wakes: NDArray[np.int64]  # the first step after the refractory period
    synapses: Floats  # (source population, neuron)
    adaptation: Floats  # (component, neuron)
    in_transit: NDArray[np.int64]  # (step modulo the longest delay, place): who fired then
    n_in_transit: NDArray[np.int64]


@cached_njit(nogil=True, fastmath={"contract"}, error_model="numpy")
def advance(
    neurons: Neurons,
    state: Membranes,
    current: Floats,
    steps_per_bin: int,
    first: int,
    spikes: NDArray[np.int64],
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Run from step ``first`` until the input ends, ``spikes`` is nearly full, or it is time to notice Ctrl-C.

    Returns the next step and the number of (step, neuron) rows written to ``spikes``.
    """
    potential, budget, wakes, synapses, adaptation, in_transit, n_in_transit = state
    n_neurons, n_slots, n_spikes = len(potential), len(n_in_transit), 0
    excess = np.empty(n_neurons)
    stop = min(len(current) * steps_per_bin, first + 1 + 20_000_000 // n_neurons)
    for step in range(first, stop):
        if n_spikes + n_neurons > len(spikes):
            return step, n_spikes

        for pop in range(len(synapses)):
            slot = (step - neurons.delay[pop]) % n_slots
            for place in range(n_in_transit[slot]):
                sender = in_transit[slot, place]
                if neurons.population[sender] == pop:
                    for synapse in range(neurons.first_target[sender], neurons.first_target[sender + 1]):
                        synapses[pop, neurons.targets[synapse]] += 1.0
            present = current[step // steps_per_bin, pop]
            for i in range(np.uint64(neurons.bounds[pop]), np.uint64(neurons.bounds[pop + 1])):
                drive = neurons.resting_drive[i] + neurons.current_gain[i] * present
                potential[i] = neurons.leak[i] * potential[i] + drive
        for pop in range(len(synapses)):
            decay = neurons.synaptic_decay[pop]
            for j in range(n_neurons):
                potential[j] += neurons.synaptic_gain[pop, j] * synapses[pop, j]
                synapses[pop, j] = decay * synapses[pop, j] + _FLOOR

        for j in range(n_neurons):
            free, reset = potential[j], neurons.reset[j]
            potential[j] = free if step >= wakes[j] else reset
            excess[j] = free - neurons.threshold[j]
        for component in range(len(adaptation)):
            for j in range(n_neurons):
                excess[j] -= adaptation[component, j]
                adaptation[component, j] = neurons.adaptation_decay[component, j] * adaptation[component, j] + _FLOOR
        n_fired = 0
        for j in range(n_neurons):
            hazard = neurons.step_hazard[j] * capped_exp(excess[j] * neurons.sharpness[j])
            budget[j] -= hazard * (step >= wakes[j])
            n_fired += budget[j] < 0

        slot, j = step % n_slots, 0
        n_in_transit[slot] = n_fired
        for place in range(n_fired):
            while not budget[j] < 0:
                j += 1
            budget[j] = rng.standard_exponential()
            potential[j], wakes[j] = neurons.reset[j], step + 1 + neurons.refractory[j]
            for component in range(len(adaptation)):
                adaptation[component, j] += neurons.adaptation_jump[component, j]
            in_transit[slot, place] = j
            spikes[n_spikes, 0], spikes[n_spikes, 1] = step, j
            n_spikes += 1
    return stop, n_spikes
