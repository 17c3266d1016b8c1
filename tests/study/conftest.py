import numpy as np
import pytest

from misspec import data, nn


def save_images(path, rng):
    """Noisy 8 × 8 images whose class is the row that is brighter. The test split is sorted by class."""
    arrays = {}
    for split, count in (("train", 96), ("test", 60)):
        labels = np.sort(np.arange(count) % 3)
        images = rng.integers(0, 120, (count, 8, 8))
        images[np.arange(count), 2 * labels] += 90
        arrays |= {f"{split}_images": images.astype(np.uint8), f"{split}_labels": labels}
    np.savez(path, **arrays)
    return path


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("data") / "stripes.npz", np.random.default_rng(0))


@pytest.fixture(scope="session")
def blank(tmp_path_factory):
    """Images with no stripe."""
    path = tmp_path_factory.mktemp("data") / "blank.npy"
    np.save(path, np.random.default_rng(1).integers(0, 120, (40, 8, 8), dtype=np.uint8))
    return path


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 2100)
    path = tmp_path_factory.mktemp("data") / "line.csv"
    np.savetxt(path, np.c_[x, 50 * x + rng.normal(0, 5, len(x))], delimiter=",", header="x,y", comments="")
    return path


@pytest.fixture(scope="session")
def classifier(stripes, tmp_path_factory):
    recipe = nn.Recipe(hidden=(12,), kl_weight=0.01, epochs=40, learning_rate=0.03, test_samples=20)
    return nn.train(data.load(stripes, validation=0), tmp_path_factory.mktemp("runs") / "<b>run", recipe)


@pytest.fixture
def study_file(stripes, tmp_path):
    """Write a study of tiny networks; ``more`` goes last, so it may open tables."""

    def write(more="", **changes):
        fields = {"data": f"'{stripes}'", "hidden": "[6]", "kl_weight": 0.1, "epochs": 2, "seeds": 1, "test_samples": 4}
        lines = [f"{key} = {value}" for key, value in (fields | changes).items() if value is not None]
        path = tmp_path / "small.toml"
        path.write_text("\n".join([*lines, more]), encoding="utf-8")
        return path

    return write
