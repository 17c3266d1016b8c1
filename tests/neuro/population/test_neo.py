import neo
import numpy as np
import pytest
import quantities as pq

from misspec import InputError
from misspec.neuro.population import Recording


def train(times, start=1000, stop=1010):
    return neo.SpikeTrain(times, units="ms", t_start=start, t_stop=stop)


def signal(values, rate=2.5, start=1):
    return neo.AnalogSignal(values, units="pA", sampling_rate=rate * pq.kHz, t_start=start * pq.s)


def test_trains_and_currents_keep_their_units():
    trains = {"E": [train([1000.5, 1002, 1010]), train([1003.9]).rescale("s"), train([])], "I": []}
    data = Recording.from_neo(trains, dt=2 * pq.ms, current={"I": signal(np.arange(30.0))}, burn_in=4 * pq.ms)
    assert (data.sizes, data.dt, data.burn_in) == ({"E": 3, "I": 0}, 0.002, 0.004)
    assert data.counts.T.tolist() == [[2, 1, 0, 0, 1], [0] * 5]
    np.testing.assert_allclose(data.current.T * 1e9, [[0] * 5, [2, 7, 12, 17, 22]])


def test_a_slow_signal_holds_its_value_and_plain_quantities_are_converted():
    trains = {"E": [train([1001])], "I": [train([])]}
    slow = Recording.from_neo(trains, current=signal([[1, 2], [3, 4], [5, 6]], rate=0.2, start=0.9975))
    np.testing.assert_allclose(slow.current[:, 1] * 1e9, [2, 2, 3, 4, 4, 4, 4, 5, 6, 6])
    current = np.ones((10, 1)) * pq.uA
    data = Recording.from_spikes([1.5] * pq.ms, ["E"], {"E": 1}, duration=10 * pq.ms, current=current)
    assert data.counts.argmax() == 1
    np.testing.assert_allclose(data.current, 0.001)


@pytest.mark.parametrize(
    ("trains", "current", "message"),
    [
        ([train([])], None, "of each population"),
        ({"E": train([1001])}, None, "needs a list"),
        ({"E": [[0.1]]}, None, "Train 0 of population 'E' must be a neo.SpikeTrain"),
        ({"E": []}, None, "no spike train"),
        ({"E": [train([]), train([], stop=1020)]}, None, "Train 1 of population 'E' runs from 1 to 1.02 s"),
        ({"E": [train([], stop=1010.5)]}, None, r"to end at 1\.01 s"),
        ({"E": [train([])]}, {"E": signal(np.ones(10))}, "must cover the spike trains"),
        ({"E": [train([])]}, {"E": signal(np.ones((30, 2)))}, "2 channels"),
        ({"E": [train([])]}, {"E": np.ones(10) * pq.mV}, "mV, which cannot be turned into mA"),
    ],
)
def test_bad_input(trains, current, message):
    with pytest.raises(InputError, match=message):
        Recording.from_neo(trains, current=current)
