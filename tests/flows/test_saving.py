import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from misspec import InputError, flows
from misspec._store import load_model, save_model

pytestmark = pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")


def test_a_loaded_flow_answers_as_the_saved_one(rough, tmp_path):
    flow, x = rough
    flows.save(flow, tmp_path)
    loaded = flows.load(tmp_path)
    assert loaded.get_params() == flow.get_params()
    assert vars(loaded).keys() == vars(flow).keys()
    assert loaded.warnings_ == flow.warnings_
    for answer in [
        lambda f: f.transform(x),
        lambda f: f.starts_[1].score_samples(x),
        lambda f: f.sample(5, rng=0),
        lambda f: f.reconstruction().table,
        lambda f: f.reconstruction(x).table,
        lambda f: f.curvature(1, dimension=2).starts,
        lambda f: f.reconstruction().neighbourhoods.astype(float),
        lambda f: [f.curvature().mean, f.curvature().standard_errors["mean"], *f.curvature().point],
    ]:
        np.testing.assert_allclose(answer(loaded), answer(flow), rtol=1e-9)


def test_the_first_format_still_opens():
    folder = Path(__file__).parents[1] / "fixtures" / "flow-v1"
    flow, expected = flows.load(folder), json.loads((folder / "expected.json").read_text())
    x = pd.DataFrame(expected["x"], columns=flow.feature_names_in_)
    assert flow.constant_channels_ == ["dead"]
    np.testing.assert_allclose(flow.transform(x), expected["transform"], rtol=1e-9)
    np.testing.assert_allclose(flow.score_samples(x), expected["score_samples"], rtol=1e-9)
    np.testing.assert_allclose(flow.reconstruction().table["flow"], expected["errors"], rtol=1e-9)
    assert flow.local_dimension_ is None
    assert flow.curvature(dimension=1).mean == flow.curvature(dimension=1, width=0.5).mean


def test_the_second_format_still_opens():
    folder = Path(__file__).parents[1] / "fixtures" / "flow-v2"
    flow, expected = flows.load(folder), json.loads((folder / "expected.json").read_text())
    assert (flow.dimension_, flow.latent_dimension_, flow.local_dimension_) == (1, 2, 1)
    np.testing.assert_allclose(flow.transform(expected["x"]), expected["transform"], rtol=1e-9)
    assert flow.curvature().mean == pytest.approx(expected["mean"], rel=1e-9)


def test_nothing_is_overwritten_unasked_and_damage_is_named(rough, tmp_path):
    flows.save(rough[0], tmp_path)
    with pytest.raises(InputError, match="already holds a model"):
        flows.save(rough[0], tmp_path)
    flows.save(rough[0].starts_[1], tmp_path, overwrite=True)
    assert len(flows.load(tmp_path).starts_) == 1

    tensors, fields = load_model(tmp_path, kind="flow", version=2)
    del tensors["network0.angles"]
    save_model(tmp_path, tensors, fields, kind="flow", version=2, overwrite=True)
    with pytest.raises(InputError, match="damaged flow"):
        flows.load(tmp_path)
    with pytest.raises(InputError, match="no finished flow"):
        flows.load(tmp_path / "absent")
