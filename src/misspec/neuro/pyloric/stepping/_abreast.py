"""The step control of `_kernel` for eight circuits abreast, each with its own clock and step.

numba renews its cache only when this file changes: delete the cache after editing a module that it imports.
"""

import math

import numpy as np
from numpy.typing import NDArray

from misspec._checks import Floats
from misspec.neuro._compiled import cached_njit
from misspec.neuro.pyloric.stepping._kernel import (
    BUMP,
    NOISE_REACH,
    SMALLEST_STEP,
    SPIKE_THRESHOLD,
    Drive,
    Output,
    crossing,
    hermite,
)
from misspec.neuro.pyloric.stepping._lanes import if_at_most, logarithm, scaled_exp
from misspec.neuro.pyloric.stepping._stages import (
    OPTIONS,
    SLOPES,
    STAGE,
    STAGES,
    START,
    WIDTH,
    WINDOW,
    Bank,
    V,
    accept,
    attempt,
    helper,
    load,
    store,
)
from misspec.neuro.pyloric.stepping._tableau import ORDER

_ATTEMPTS_PER_LEG = 50_000  # a fraction of a second, after which Python can answer Ctrl-C

# The rows of a clock, whose columns are the lanes. The caller sets those before STEP.
T, STOP, PROPOSAL, LONGEST, TOLERANCE, STEP = range(6)
_END, _LANDING, _NEXT_SAMPLE, _BUMP_TIME, _BUMP_RATE, _ERROR, _GROWTH, _STABLE, CLOCK_ROWS = range(6, 15)
# The rows of a tally, and the values of STATUS.
STATUS, _SWITCH, N_STEPS, N_SAMPLES, _ATTEMPTS, _REJECTED, TALLY_ROWS = range(7)
IDLE, FRESH, _RUNNING, FINISHED = range(4)


@cached_njit(nogil=True, **OPTIONS)
def advance_abreast(
    bank: Bank, clock: Floats, tally: NDArray[np.int64], drives: tuple[Drive, ...], outputs: tuple[Output, ...]
) -> None:
    """Step all lanes that are not idle, until one has FINISHED for any of the reasons for which `advance` returns."""
    work, levels, window = bank.work, bank.levels, bank.window
    for k in range(WIDTH):
        if tally[STATUS, k] == FRESH:
            # A first step of length zero fills in the slope at the start.
            tally[STATUS, k], clock[STEP, k], clock[_END, k] = _RUNNING, 0.0, clock[T, k]
            clock[_NEXT_SAMPLE, k] = -math.inf
            _take_level(levels, clock, drives[k], tally[_SWITCH, k], k)
            _move_window(window, clock, drives[k], k)

    finished = False
    while not finished:
        steps, rates = load(clock, STEP), load(clock, _BUMP_RATE)
        offsets = (load(clock, T) - load(clock, _BUMP_TIME)) * rates
        squared, stable = attempt(bank, steps, load(clock, PROPOSAL), offsets, steps * rates)
        scales = steps / load(clock, TOLERANCE)
        squared = squared * scales * scales + 1e-30
        squared = if_at_most(squared, 1e30, squared, 1e30)
        store(clock, _ERROR, squared)
        store(clock, _STABLE, stable)
        store(clock, _GROWTH, 0.85 * scaled_exp(logarithm(squared), -0.5 / ORDER))

        for k in range(WIDTH):
            if tally[STATUS, k] != _RUNNING:
                continue
            step, accepted, full = clock[STEP, k], clock[_ERROR, k] <= 1, False
            if accepted:
                eventful = clock[_NEXT_SAMPLE, k] <= clock[_END, k]
                for cell in range(len(levels)):
                    eventful |= (work[START, cell, V, k] < SPIKE_THRESHOLD) & (
                        work[STAGE, cell, V, k] >= SPIKE_THRESHOLD
                    )
                if eventful:
                    full = _record(work, clock, tally, outputs[k], k)
                tally[N_STEPS, k] += step > 0
                clock[T, k] = clock[_END, k]
                if clock[T, k] == clock[_LANDING, k]:
                    _switch(work, levels, clock, tally, drives[k], k)
            # A step that was cut short to land on a given time says little about the next.
            if not accepted or step == clock[PROPOSAL, k]:
                growth = min(max(clock[_GROWTH, k], 0.2), 1.0 if tally[_REJECTED, k] else 3.0)
                clock[PROPOSAL, k] = min(step * growth, clock[LONGEST, k], clock[_STABLE, k])
            tally[_REJECTED, k] = not accepted
            tally[_ATTEMPTS, k] += 1
            t, proposal, landing = clock[T, k], clock[PROPOSAL, k], clock[_LANDING, k]
            if proposal < SMALLEST_STEP:
                proposal = clock[PROPOSAL, k] = 0.0
            if proposal == 0 or t == clock[STOP, k] or full or tally[_ATTEMPTS, k] == _ATTEMPTS_PER_LEG:
                tally[STATUS, k], clock[STEP, k], finished = FINISHED, 0.0, True
                continue
            clock[STEP, k], clock[_END, k] = (
                (proposal, t + proposal) if t + proposal < landing else (landing - t, landing)
            )
            if len(window) and t > clock[_BUMP_TIME, k]:
                _move_window(window, clock, drives[k], k)
        accept(work, squared)


@helper
def _record(work: Floats, clock: Floats, tally: NDArray[np.int64], output: Output, k: int) -> bool:
    """Note the spikes and samples of lane ``k``'s accepted step. Returns whether a cell's spikes fill their buffer."""
    times, voltage, spikes, n_spikes = output
    t, step, full = clock[T, k], clock[STEP, k], False
    sample = first = tally[N_SAMPLES, k]
    for c in range(len(spikes)):
        slopes = step * work[SLOPES, c, V, k], step * work[SLOPES + STAGES, c, V, k]
        ends = (work[START, c, V, k], work[STAGE, c, V, k], *slopes)
        if ends[0] < SPIKE_THRESHOLD <= ends[1]:
            spikes[c, n_spikes[c]] = t + step * crossing(*ends)
            n_spikes[c] += 1
            full |= n_spikes[c] == spikes.shape[1]
        sample = first
        while sample < len(times) and times[sample] <= clock[_END, k]:
            voltage[c, sample] = hermite((times[sample] - t) / step if step else 0.0, *ends)
            sample += 1
    tally[N_SAMPLES, k] = sample
    clock[_NEXT_SAMPLE, k] = times[sample] if sample < len(times) else math.inf
    return full


@helper
def _take_level(levels: Floats, clock: Floats, drive: Drive, switch: int, k: int) -> None:
    clock[_LANDING, k] = min(clock[STOP, k], drive.switches[switch])
    for cell in range(len(levels)):
        levels[cell, k] = drive.levels[switch, cell]


@helper
def _switch(work: Floats, levels: Floats, clock: Floats, tally: NDArray[np.int64], drive: Drive, k: int) -> None:
    switch = tally[_SWITCH, k]
    if clock[T, k] == drive.switches[switch]:
        for cell in range(len(levels)):
            work[SLOPES + STAGES, cell, V, k] += drive.levels[switch + 1, cell] - drive.levels[switch, cell]
        tally[_SWITCH, k] += 1
        _take_level(levels, clock, drive, switch + 1, k)


@helper
def _move_window(window: Floats, clock: Floats, drive: Drive, k: int) -> None:
    """Centre lane ``k``'s window on the next bump. No step is longer than their spacing, so it stays within one."""
    centre = int((clock[T, k] - drive.bump_start) / drive.bump_spacing) + 1
    clock[_BUMP_TIME, k], clock[_BUMP_RATE, k] = drive.bump_start + centre * drive.bump_spacing, 1 / drive.bump_spacing
    for stream in range(len(window)):
        for i in range(WINDOW):
            window[stream, i, k] = BUMP[i] * drive.bump_weights[centre - NOISE_REACH + i, stream]
