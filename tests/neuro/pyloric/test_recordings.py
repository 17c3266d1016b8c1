"""Spikes and bursts of measured voltages and spike times, also through Neo."""

import struct
import warnings
from datetime import UTC, datetime

import neo
import numpy as np
import pandas as pd
import pytest
import quantities as pq
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

from misspec import InputError, MisspecWarning
from misspec.neuro import pyloric
from misspec.neuro.pyloric import Recording, SpikeTrains

ELECTRODES = {
    "clean": lambda t, v, white: v,
    "noisy": lambda t, v, white: v + 5 * white,
    "filtered noise": lambda t, v, white: v + signal.lfilter([1.3], [1, -0.9], white),
    "drift and hum": lambda t, v, white: v + 40 * np.sin(t / 900) + 3 * np.sin(t * 0.314) + white,
    "at the soma": lambda t, v, white: signal.lfilter([0.01], [1, -0.99], v - v[0]) + v[0] + 0.3 * white,
    "fading": lambda t, v, white: (v + 50) * np.interp(t, t[[0, -1]], [1, 0.3]) - 50 + white,
    "clicks": lambda t, v, white: v + white + 500 * (np.arange(len(t)) % 7001 == 9),
    "8 bits": lambda t, v, white: np.round(v + 0.1 * white),
}


@pytest.fixture(scope="module")
def trace():
    return pyloric.simulate(pyloric.three_cell_circuit(), 11_000, discard=3000)


@pytest.mark.parametrize("electrode", ELECTRODES)
def test_every_spike_is_found_and_none_in_a_quiet_cell(trace, electrode):
    white = np.random.default_rng(0).normal(size=len(trace.time))
    measured = Recording(trace.time, ELECTRODES[electrode](trace.time, trace.voltage["LP"], white), cell="LP")
    assert_allclose(measured.spikes, trace.spikes["LP"], atol=1.5, rtol=0)
    assert_allclose(measured.summary.period["LP"], trace.summary.period["LP"], atol=1)
    slow_wave = -50 + 15 * np.sin(trace.time / 150)
    assert (
        Recording(trace.time, ELECTRODES[electrode](trace.time, slow_wave, white)).summary.activity.item() == "silent"
    )


def test_synaptic_potentials_are_no_spikes_unless_the_height_says_so(trace):
    bump = 5 * np.exp(-(((trace.time - 3600) / 2) ** 2))
    counts = [len(Recording(trace.time, trace.voltage["LP"] + bump, spike_height=h).spikes) for h in (None, 4, 200)]
    assert counts[0] == len(trace.spikes["LP"]) < counts[1]
    assert counts[2] == 0


def test_uneven_samples_gaps_and_slow_sampling(trace):
    voltage, kept = trace.voltage["LP"], np.random.default_rng(0).random(len(trace.time)) < 0.5
    assert_allclose(Recording(trace.time[kept], voltage[kept]).spikes, trace.spikes["LP"], atol=0.5, rtol=0)
    with pytest.warns(MisspecWarning, match="1 gap"):
        assert len(Recording(trace.time + 1e9 * (trace.time > 3600), voltage).spikes) == len(trace.spikes["LP"])
    with pytest.warns(MisspecWarning, match="spikes may fall between"):
        assert Recording(trace.time[::50], voltage[::50]).summary.spikes.item() < len(trace.spikes["LP"])
    with pytest.warns(MisspecWarning, match="in volts"):
        assert not len(Recording(trace.time, voltage / 1000).spikes)
    assert Recording([0, 1], [-50, -50]).cycles.empty


def test_voltages_and_spike_times_give_the_simulation_s_cycles(trace):
    given = SpikeTrains({cell: times[::-1] for cell, times in trace.spikes.items()}, start=3000, stop=11_000)
    pd.testing.assert_frame_equal(given.summary, trace.summary)
    pd.testing.assert_frame_equal(given.cycles, trace.cycles)
    measured = SpikeTrains({cell: trace.record(cell, rng=0) for cell in trace.voltage})
    assert measured.pyloric
    pd.testing.assert_frame_equal(measured.cycles, trace.cycles, rtol=1e-3)
    assert "phase[AB/PD]" in SpikeTrains(trace.spikes, pacemaker="LP").cycles
    with pytest.warns(MisspecWarning, match="in seconds"):
        SpikeTrains({"LP": trace.spikes["LP"] / 1000})


def segment_of(trace):
    segment, timing = neo.Segment(), {"sampling_rate": 2 * pq.kHz, "t_start": 3 * pq.s}
    segment.analogsignals.append(neo.AnalogSignal(np.zeros(16_001), "pA", name="current", **timing))
    volts = np.column_stack([trace.voltage["LP"], trace.voltage["PY"]])[::5] / 1000
    segment.analogsignals.append(
        neo.AnalogSignal(volts, "V", array_annotations={"channel_names": ["LP", "PY"]}, **timing)
    )
    for cell, times in trace.spikes.items():
        segment.spiketrains.append(neo.SpikeTrain(times / 1000, 11, "s", t_start=3, name=cell))
    return segment


def test_neo_objects_keep_their_units_names_and_start(trace):
    segment = segment_of(trace)
    for measured in (Recording.from_neo(segment, "PY"), Recording.from_neo(segment.analogsignals[1], 1)):
        assert measured.cell == "PY"
        assert_allclose(measured.time, trace.time[::5])
        assert_allclose(measured.voltage, trace.voltage["PY"][::5])
    uneven = Recording.from_neo(neo.IrregularlySampledSignal([-1, 0, 5] * pq.s, [1, 2, 3] * pq.uV), cell="LP")
    assert_allclose([uneven.time, uneven.voltage], [[0, 1000, 6000], [0.001, 0.002, 0.003]])
    assert_array_equal(Recording([1, 2] * pq.s, [1, 2] * pq.V).voltage, [1000, 2000])
    for source in (segment, segment.spiketrains, list(segment.spiketrains)):
        pd.testing.assert_frame_equal(SpikeTrains.from_neo(source).summary, trace.summary)
    renamed = SpikeTrains.from_neo(segment, cells={"x": "PY"})
    assert (list(renamed.spikes), renamed.start, renamed.stop) == (["x"], 3000, 11_000)
    assert len(SpikeTrains.from_neo([neo.SpikeTrain([], 1, "s", name="a")] * 2).spikes) == 2


def write_abf(path, channels, interval):
    """A gap-free recording in version 1.83 of Axon's format: 16-bit samples of ±10 V, at 20 mV a volt."""
    header, samples = bytearray(6144), np.column_stack(list(channels.values()))
    fields = [("4sfhi", 0, b"ABF ", 1.83, 3, samples.size), ("i", 16, 1), ("i", 20, 20240101), ("i", 40, 12)]
    fields += [("hf", 120, len(channels), 1000 * interval / len(channels)), ("f", 244, 10), ("i", 252, 2**15)]
    fields += [("16h", 378, *range(16)), ("16h", 410, *range(len(channels)), *[-1] * (16 - len(channels)))]
    fields += [("16f", 730, *[1] * 16), ("16f", 922, *[0.05] * 16), ("16f", 1050, *[1] * 16)]
    for k, name in enumerate(channels):
        fields += [("10s", 442 + 10 * k, name.encode().ljust(10)), ("8s", 602 + 8 * k, b"mV      ")]
    for layout, offset, *values in fields:
        struct.pack_into(f"<{layout}", header, offset, *values)
    path.write_bytes(header + np.rint(samples * 0.005 * 2**15).astype("<i2").tobytes())


@pytest.mark.parametrize("lazy", [False, True])
def test_an_abf_file(trace, tmp_path, lazy):
    write_abf(tmp_path / "cells.abf", {cell: trace.voltage[cell][::2] for cell in ("LP", "PY")}, 0.2)
    measured = Recording.from_neo(neo.io.AxonIO(tmp_path / "cells.abf").read_block(lazy=lazy), "PY")
    assert_allclose(measured.voltage, trace.voltage["PY"][::2], atol=0.01)
    assert_allclose(measured.spikes + 3000, trace.spikes["PY"], atol=0.3, rtol=0)


def test_an_nwb_file(trace, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        pynwb = pytest.importorskip("pynwb")
        file = pynwb.NWBFile("a rhythm", "1", datetime(2024, 1, 1, tzinfo=UTC))
        timing = {"starting_time": 3.0, "rate": 10_000.0}
        file.add_acquisition(
            pynwb.TimeSeries(name="LP", data=trace.voltage["LP"], unit="volts", conversion=1e-3, **timing)
        )
        for times in trace.spikes.values():
            file.add_unit(spike_times=times / 1000, obs_intervals=[[3.0, 11.0]])
        with pynwb.NWBHDF5IO(tmp_path / "cells.nwb", "w") as writer:
            writer.write(file)
        reader = neo.io.NWBIO(str(tmp_path / "cells.nwb"))
        block = reader.read_block()
        reader.close()
    assert_allclose(Recording.from_neo(block).spikes, trace.spikes["LP"], atol=0.3, rtol=0)
    names = dict(zip(trace.spikes, SpikeTrains.from_neo(block).spikes, strict=True))
    pd.testing.assert_frame_equal(SpikeTrains.from_neo(block, cells=names).cycles, trace.cycles)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda segment: Recording.from_neo(segment), "2 voltages: 'LP', 'PY'"),
        (lambda segment: Recording.from_neo(segment, 2), "one of 'LP', 'PY', not 2"),
        (lambda segment: Recording.from_neo(segment.analogsignals[0]), "the unit is pA"),
        (lambda segment: Recording.from_neo(segment.spiketrains[0]), "SpikeTrains.from_neo"),
        (lambda segment: Recording.from_neo(neo.Block()), "0 segments"),
        (lambda segment: SpikeTrains.from_neo(segment.analogsignals[1]), "Recording.from_neo"),
        (lambda segment: SpikeTrains.from_neo(segment, cells={"LP": "lp"}), "not 'lp'"),
        (lambda segment: SpikeTrains({"a": [1, 5] * pq.mV}), "cannot be turned into ms"),
        (lambda segment: SpikeTrains({"a": [1, 5, 5]}), "two at 5 ms"),
        (lambda segment: SpikeTrains({"a": [1, np.nan]}), "index 1 is nan"),
        (lambda segment: SpikeTrains({"a": []}), "Check start and stop"),
        (lambda segment: SpikeTrains([1, 2]), "at least one cell"),
    ],
)
def test_bad_input_is_named(trace, call, message):
    with pytest.raises(InputError, match=message):
        call(segment_of(trace))
