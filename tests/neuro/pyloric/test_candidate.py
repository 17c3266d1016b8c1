import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import misspec
from misspec import InputError, MisspecWarning
from misspec.neuro import pyloric
from misspec.neuro.pyloric import Circuit, CircuitModel, LPExperiment, Recording

BURSTER = Circuit({"cell": "AB/PD 3"})
LAWS = {"gaussian": stats.norm, "cauchy": stats.cauchy}


@pytest.fixture(scope="module")
def trace():
    return pyloric.simulate(BURSTER, 6000, discard=2000, sample_interval=0.5)


@pytest.mark.parametrize("noise", LAWS)
def test_the_observation_model_against_scipy(trace, noise):
    data = trace.record("cell", noise=noise, scale=3.0, rng=0)
    residuals = data.voltage - trace.voltage["cell"]
    assert stats.kstest(residuals, LAWS[noise](scale=3).cdf).pvalue > 0.001
    model = CircuitModel(BURSTER, "cell", noise=noise).fit(data)
    assert isinstance(model, misspec.Fittable)
    assert model.scale == pytest.approx(LAWS[noise].fit(residuals, floc=0)[1], rel=1e-3)
    assert_allclose(model.loss(data), -LAWS[noise].logpdf(residuals, scale=model.scale), rtol=1e-9)
    drawn = model.with_parameters({"scale": 7.0}).simulate(data, rng=1)
    assert stats.kstest(drawn.voltage - trace.voltage["cell"], LAWS[noise](scale=7).cdf).pvalue > 0.001
    assert model.refit(drawn, rng=0).scale == pytest.approx(7, rel=0.06)


def test_digitising_clips_and_truncates_toward_zero(trace):
    raw, cast = (trace.record("cell", noise="cauchy", digitize=on, rng=0).voltage for on in (False, True))
    assert (cast.min(), cast.max()) == (-128, 127)
    assert_array_equal(cast, raw.clip(-128, 127).astype(np.int8))


def test_a_recording_with_gaps_and_an_unknown_start_picks_its_own_cell(trace):
    measured = trace.record("cell", rng=0)
    kept = (measured.time > 2345.4) & (np.random.default_rng(0).random(len(measured)) < 0.7)
    data = Recording(measured.time[kept] - 2345.5, measured.voltage[kept])
    models = {"AB/PD 3": CircuitModel(BURSTER, "cell").fit(data, shifts=(2000, 3700))}
    with pytest.warns(MisspecWarning, match="flat line"):
        models["AB/PD 1"] = CircuitModel(Circuit({"cell": "AB/PD 1"}), "cell").fit(data, shifts=(2000, 3700))
    assert models["AB/PD 3"].shift == pytest.approx(2345.5)
    with pytest.warns(MisspecWarning, match="^Model 'AB/PD 1': the prediction is no better than a flat line"):
        assert misspec.compare(models, data, groups=data.groups(200), n_paths=512, rng=0).rejected == ["AB/PD 1"]


def test_cauchy_outliers_do_not_decide_the_shift(trace):
    for seed in range(10):
        measured = trace.record("cell", noise="cauchy", rng=seed)
        data = Recording(measured.time[690::2] - 2345, measured.voltage[690::2])
        model = CircuitModel(BURSTER, "cell", noise="cauchy").fit(data, shifts=(2000, 3400))
        assert model.shift == pytest.approx(2345)


def test_a_prediction_cannot_be_spoilt_by_its_caller(trace):
    data, model = trace.record("cell", rng=0), CircuitModel(BURSTER, "cell")
    model.predict(data)[:] = 0
    assert_array_equal(model.predict(data), trace.voltage["cell"])


@pytest.mark.parametrize(("time", "voltage", "unit"), [(1e-3, 1, "seconds"), (1, 1e-3, "volts"), (1, 1e3, "µV")])
def test_other_units_are_doubted(trace, time, voltage, unit):
    with pytest.warns(MisspecWarning, match=unit):
        model = CircuitModel(BURSTER, "cell").fit(Recording(trace.time * time, trace.voltage["cell"] * voltage))
    assert unit in model.warnings[0]


SHORT = Recording([0, 1, 2], [-50, -51, -49])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Recording([0, 1], [1, np.nan]), "voltage: index 1 is nan"),
        (lambda: Recording([0, 1], [1]), "2 times but 1 voltages"),
        (lambda: Recording([0, 0], [1, 1]), "must increase"),
        (lambda: Recording([-1, 0], [1, 1]), "Subtract the first time"),
        (lambda: CircuitModel(BURSTER, "LP"), "not 'LP'"),
        (lambda: CircuitModel(BURSTER, "cell").loss(SHORT), r"model.fit\(recording\)"),
        (lambda: CircuitModel(BURSTER, "cell").fit(np.zeros(3)), r"Recording\(time, voltage\)"),
        (lambda: CircuitModel(BURSTER, "cell").fit(SHORT, shifts=(5, 1)), "range"),
        (lambda: CircuitModel(BURSTER, "cell", shift=-5).predict(SHORT), "before the circuit starts"),
        (lambda: CircuitModel(BURSTER, "cell").fit(Recording([0], [-50])), "no noise can be fitted"),
        (lambda: CircuitModel(BURSTER, "cell").with_parameters({"shift": 5}), "not 'shift'"),
        (lambda: LPExperiment(pair="AA"), "two different letters"),
        (lambda: LPExperiment(noise="laplace"), "not 'laplace'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("variant", ["rl", "prinz"])
def test_a_and_b_have_lower_risk_than_c_and_d(variant):
    for seed in range(4):
        data = pyloric.lp_recording(variant=variant, rng=seed)
        a, b, c, d = (model.loss(data).mean() for model in pyloric.lp_candidates(data, variant=variant).values())
        assert max(a, b) < min(c, d)
    assert_array_equal(data.time, np.arange(3000, 7000))
    assert_array_equal(data.groups(250), np.repeat(np.arange(16), 250))


def test_the_cauchy_level_really_has_heavy_tails():
    def extremes(noise):
        draw = LPExperiment(noise=noise, n_samples=2000, n_reference=2)(0)
        best = min(draw.candidates.values(), key=lambda model: model.scale)
        sizes = np.abs(draw.data.voltage - best.predict(draw.data))
        return np.mean(sizes > 20 * np.median(sizes))

    assert extremes("gaussian") < 0.002 < 0.008 < extremes("cauchy")


def test_the_published_distributions_serve_calibrate():
    published = LPExperiment.published(block=250)
    assert len(set(published.values())) == 48
    experiment = pickle.loads(pickle.dumps(published["AD strong long high cauchy"]))
    draw = experiment(1)
    assert (list(draw.candidates), len(draw.data), len(draw.reference)) == (["A", "D"], 4000, 16_384)
    assert not np.array_equal(draw.data.voltage, draw.reference.voltage[:4000])
    assert_array_equal(draw.data.voltage, experiment(1).data.voltage)

    small = LPExperiment(n_samples=1500, n_reference=3000, block=100)
    result = misspec.calibrate(small, c=[0.01], n_experiments=6, n_paths=256, rng=0)
    assert not result.failures
    assert result.table.wrong.item() == 0 < result.table.decided.item()


@pytest.mark.parametrize(
    ("example", "arguments", "printed", "written"),
    [
        ("pyloric_models", [], "4,000 observations in 16 groups", "report.html"),
        ("pyloric_lookalikes", ["--cells", "6"], "of 6 cells look like LP 2", "lookalikes.png"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*no better than a flat line")
def test_the_examples_run(example, arguments, printed, written, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [example, "--out", str(tmp_path), *arguments])
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / f"{example}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
    assert (tmp_path / written).stat().st_size > 10_000
