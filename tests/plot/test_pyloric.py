import io

import pytest
from numpy.testing import assert_array_equal

from misspec import InputError, plot
from misspec.neuro import pyloric

CIRCUIT = pyloric.Circuit({r"$\bad{$": "LP 1", "PY": "PY 1"})


def test_each_cell_has_a_panel_and_its_name_stays_text():
    trace = pyloric.simulate(CIRCUIT, 200)
    figure = plot.pyloric.traces(trace)
    figure.savefig(io.BytesIO())
    assert_array_equal([axes.lines[0].get_ydata() for axes in figure.axes], list(trace.voltage.values()))
    chosen = plot.pyloric.traces({"one": trace, 2: trace}, cells=["PY"])
    assert [axes.get_title("left") for axes in chosen.axes] == ["one: PY", "2: PY"]
    assert len(plot.pyloric.traces(trace, cells="PY").axes) == 1


def test_predictions_lie_over_the_recording():
    trace = pyloric.simulate(CIRCUIT, 200)
    data = trace.record("PY", rng=0)
    recorded, predicted = plot.pyloric.predictions(data, {"m": pyloric.CircuitModel(CIRCUIT, "PY")}).axes[0].lines
    assert_array_equal(recorded.get_ydata(), data.voltage)
    assert_array_equal(predicted.get_ydata(), trace.voltage["PY"])


def test_a_trace_of_spikes_alone_says_what_is_missing():
    with pytest.raises(InputError, match="sample_interval"):
        plot.pyloric.traces(pyloric.simulate(CIRCUIT, 10, sample_interval=None))
