import io
import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits

from misspec import InputError, MisspecWarning
from misspec.data import load
from misspec.data.datasets import _disk

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 6, 5, 3), dtype=np.uint8)
LABELS = np.arange(60) % 3
NUMBERS = np.random.default_rng(1).normal(size=(60, 4))


@pytest.fixture
def npz(tmp_path):
    def save(name="data", /, **arrays):
        np.savez_compressed(tmp_path / name, **arrays)
        return tmp_path / f"{name}.npz"

    return save


def splits(dataset):
    return dataset.train, dataset.validation, dataset.test


def test_digits_are_images_split_by_class():
    dataset, original = load("Digits"), load_digits()
    assert dataset.has_images and dataset.input_shape == (8, 8) and dataset.classes == tuple("0123456789")
    assert sorted(np.concatenate([split.ids for split in splits(dataset)])) == list(range(1797))
    for split in splits(dataset):
        assert np.array_equal(np.round(split.inputs / 255 * 16), original.images[split.ids])
        assert np.array_equal(split.targets, original.target[split.ids])
    assert abs(np.bincount(dataset.test.targets) - 0.2 * np.bincount(original.target)).max() <= 1
    assert repr(dataset).startswith("Dataset('digits': 1,294 train, 144 validation, 359 test")


def test_a_recipe_from_the_first_release_still_finds_its_test_split():
    dataset = load(source="digits", validation=0.1, test=0.2, rng=0)
    assert dataset.test.ids[:8].tolist() == [3, 6, 11, 14, 17, 20, 36, 39]
    assert dataset.validation.ids[:4].tolist() == [19, 21, 42, 68]
    assert dataset.test.digest() == "f36bc365eafd5c4518d30f9eb8786e32a4c973e8eaf80352e465343617941a38"


@pytest.mark.parametrize("rng", [3, None, np.random.default_rng(5)])
def test_recipe_gives_the_same_splits_from_elsewhere(npz, tmp_path, monkeypatch, rng):
    npz(x=IMAGES, y=LABELS)
    monkeypatch.chdir(tmp_path)
    first = load("data.npz", test=0.3, image_size=4, rng=rng)
    monkeypatch.chdir(tmp_path.parent)
    again = load(**json.loads(json.dumps(first.recipe)))
    assert [split.digest() for split in splits(again)] == [split.digest() for split in splits(first)]
    assert load(**{**first.recipe, "rng": 99}).test.digest() != first.test.digest()


def test_validation_does_not_move_the_test_split(npz):
    path = npz(x=NUMBERS, y=LABELS)
    without = load(path, validation=0)
    assert (len(without.train), without.validation.inputs.shape) == (48, (0, 4))
    assert without.test.digest() == load(path, validation=0.3).test.digest()


@pytest.mark.parametrize("keys", ["train_images train_labels test_images test_labels", "X_train y_train X_test y_test"])
def test_a_files_own_test_split_is_kept(npz, keys):
    arrays = IMAGES[:50], LABELS[:50, None], IMAGES[50:], LABELS[50:, None]
    dataset = load(npz(**dict(zip(keys.split(), arrays, strict=True))))
    assert np.array_equal(dataset.test.inputs, IMAGES[50:]) and np.array_equal(dataset.test.targets, LABELS[50:])
    assert (len(dataset.train), len(dataset.validation), dataset.test.targets.dtype) == (45, 5, np.int64)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (IMAGES.transpose(0, 3, 1, 2), IMAGES),
        (IMAGES.astype(np.int64), IMAGES),
        (np.asfortranarray(IMAGES), IMAGES),
        (IMAGES[..., :1], IMAGES[..., 0]),
        (NUMBERS.astype(">f8"), NUMBERS),
        (NUMBERS[:, 0], NUMBERS[:, :1]),
        (IMAGES[:, 0, :, 0], IMAGES[:, 0, :, 0].astype(np.float32)),
    ],
)
def test_inputs_take_one_form(npz, stored, expected):
    inputs = load(npz(x=stored, y=LABELS), test=0, validation=0).train.inputs
    assert inputs.dtype == expected.dtype and inputs.flags.c_contiguous and np.array_equal(inputs, expected)


@pytest.mark.parametrize(
    ("arrays", "classes"),
    [
        ({"y": np.array([-1, 2, 10])[LABELS]}, ("-1", "2", "10")),
        ({"y": LABELS + 1.0}, ("1", "2", "3")),
        ({"y": np.array(["type 1", "type 2", "type 10"])[LABELS]}, ("type 1", "type 2", "type 10")),
        ({"y": np.array([b"a", b"b", b"c"])[LABELS]}, ("a", "b", "c")),
        ({"labels": np.eye(3)[LABELS]}, ("0", "1", "2")),
        ({"y": LABELS, "classes": ["z", "y", "x"]}, ("z", "y", "x")),
    ],
)
def test_labels_become_indices(npz, arrays, classes):
    dataset = load(npz(x=NUMBERS, **arrays))
    assert dataset.classes == classes and np.array_equal(dataset.train.targets, LABELS[dataset.train.ids])


def test_task_is_inferred_or_given(npz):
    for targets in (NUMBERS[:, 0], np.arange(60), NUMBERS[:, :2]):
        dataset = load(npz(x=NUMBERS, y=targets))
        assert dataset.classes is None and np.array_equal(dataset.test.targets, targets[dataset.test.ids])
    assert load(npz(x=NUMBERS, y=LABELS), task="regression").train.targets.dtype == np.float64
    assert len(load(npz(x=NUMBERS, y=np.arange(60) // 2), task="classification").classes) == 30


def test_like_keeps_every_row_and_the_models_numbering(npz, tmp_path):
    layout = load(npz(x=NUMBERS, y=np.array(["a", "b", "c"])[LABELS])).layout
    assert load(npz(x=NUMBERS[:2], y=["c", "b"]), like=layout).test.targets.tolist() == [2, 1]
    assert load(npz(x=NUMBERS[:2], y=[2, 1]), like=layout).test.targets.tolist() == [2, 1]
    with pytest.raises(InputError, match="example 1 has the label 'd'"):
        load(npz(x=NUMBERS[:2], y=["c", "d"]), like=layout)
    assert load(npz(x=NUMBERS[:2], y=["c", "d"]), like=layout, labels=False).test.targets is None
    np.save(tmp_path / "new.npy", NUMBERS)
    new = load(tmp_path / "new.npy", like=layout)
    assert np.array_equal(new.test.inputs, NUMBERS) and len(new.train) == 0 and new.classes == ("a", "b", "c")
    with pytest.raises(InputError, match=r"shape \(3,\), but the model takes numbers of shape \(4,\)"):
        load(npz(x=NUMBERS[:, :3]), like=layout)


def test_like_converts_images_and_says_so(npz):
    layout = load("digits").layout
    with pytest.warns(MisspecWarning, match=r"converted to the model's \(8, 8\)"):
        other = load(npz(x=np.tile(np.uint8([255, 0, 0]), (2, 20, 30, 1))), like=layout)
    assert np.array_equal(other.test.inputs, np.full((2, 8, 8), 76)) and len(other.warnings) == 1
    with pytest.raises(InputError, match="takes uint8 images"):
        load(npz(x=np.zeros((2, 8, 8))), like=layout)


@pytest.mark.parametrize(
    ("arrays", "options", "message"),
    [
        ({"a": NUMBERS, "b": LABELS}, {}, "holds 'a', 'b'. Name the arrays x and y"),
        ({"x": NUMBERS, "data": NUMBERS}, {}, "both 'x' and 'data'"),
        ({"x": NUMBERS, "y": LABELS[:59]}, {}, r"60 examples, but its targets have the shape \(59,\)"),
        ({"x": np.where(np.arange(60)[:, None] == 7, np.nan, NUMBERS), "y": LABELS}, {}, "example 7 holds nan"),
        ({"x": NUMBERS, "y": np.where(np.arange(60) == 9, np.nan, LABELS)}, {}, "example 9 is nan"),
        ({"x": NUMBERS, "y": LABELS, "classes": ["a", "b"]}, {}, "example 2 has the label 2"),
        ({"x": NUMBERS, "y": LABELS.astype(object)}, {}, "pickled"),
        ({"x": NUMBERS, "labels": np.ones((60, 3), int)}, {}, "exactly one label"),
        ({"x": NUMBERS, "labels": NUMBERS[:, 0]}, {}, "60 different labels.*set the task to regression"),
        ({"x": NUMBERS, "y": LABELS}, {"target": -1}, "Columns go by name"),
        ({"x": NUMBERS, "y": LABELS * 0}, {}, "single class"),
        ({"x": NUMBERS[:0], "y": LABELS[:0]}, {}, "no examples"),
        ({"x": NUMBERS[:2], "y": NUMBERS[:2, 0]}, {}, "too few examples"),
        ({"x_test": NUMBERS, "y_test": LABELS}, {}, "no training examples"),
        ({"x_train": NUMBERS, "x_test": NUMBERS[:, :2]}, {}, "differ in type or shape"),
        ({"x": NUMBERS, "y": LABELS}, {"target": "y"}, "not a table"),
        ({"x": NUMBERS, "y": LABELS}, {"image_size": 8}, "no 8-bit images"),
        ({"x": NUMBERS, "y": LABELS}, {"test": 20}, "test must be a fraction"),
        ({"x": NUMBERS, "y": LABELS}, {"like": {"kind": "images"}}, "like must be the layout"),
    ],
)
def test_bad_arrays_are_named(npz, arrays, options, message):
    with pytest.raises(InputError, match=message):
        load(npz(**arrays), **options)


def test_a_class_without_training_examples_is_a_doubt(npz):
    with pytest.warns(MisspecWarning, match="no training example has the class '2'"):
        load(npz(x_train=NUMBERS, y_train=LABELS % 2, x_test=NUMBERS, y_test=LABELS))


def test_arrays_that_are_not_read_are_a_doubt(npz):
    with pytest.warns(MisspecWarning, match="left out 'xtest', 'ytest'"):
        load(npz(x_train=NUMBERS, y_train=LABELS, xtest=NUMBERS, ytest=LABELS, classes=["a", "b", "c"]))


def test_names_and_paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="a name or a path, not a ndarray"):
        load(NUMBERS)
    for source in ("digit", Path("digits")):
        with pytest.raises(InputError, match="no such file or folder"):
            load(source)
    Path("digits").mkdir()
    with pytest.warns(MisspecWarning, match=r"write \./digits"):
        load("digits")
    with pytest.raises(InputError, match="holds no images"):
        load("./digits")


def test_damaged_archives_are_refused(npz):
    path = npz(x=IMAGES, y=LABELS)
    content = path.read_bytes()
    for damaged in (content[:-40], content[:900] + bytes(20) + content[920:], b""):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="cannot be read"):
            load(path)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**6)})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    with pytest.raises(InputError, match="too short for its shape"):
        load(path)


@pytest.mark.parametrize(("claimed", "message"), [(2**40, "the limit is 256 GiB"), (2**35, "over 200 times its size")])
@pytest.mark.parametrize("name", ["bomb.npz", "bomb.zip"])
def test_unpacked_size_is_limited(tmp_path, name, claimed, message):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = claimed
    with pytest.raises(InputError, match=message):
        load(tmp_path / name)


def test_a_large_member_is_never_in_memory(npz, tmp_path, monkeypatch):
    images = np.broadcast_to(np.arange(200, dtype=np.uint8)[:, None, None, None], (200, 224, 224, 3))
    path = npz(train_images=images, train_labels=np.arange(200) % 2)
    expected = load(path)
    monkeypatch.setenv("MISSPEC_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(_disk, "MAX_MEMORY_BYTES", 2**20)
    monkeypatch.setattr(_disk, "CHUNK_BYTES", 2**19)
    _disk.cache_folder("unpacked")
    tracemalloc.start()
    dataset = load(path)
    digests = [split.digest() for split in splits(dataset)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.size / 8 and digests == [split.digest() for split in splits(expected)]
    (unpacked,) = (tmp_path / "cache/unpacked").iterdir()
    written = unpacked.stat().st_mtime_ns
    assert load(path).test.digest() == digests[2] and unpacked.stat().st_mtime_ns == written


def test_real_mnist_and_breastmnist(shared):
    mnist = load(shared / "data/mnist", validation=0)
    assert mnist.train.targets[:5].tolist() == [5, 0, 4, 1, 9] and mnist.test.targets[:5].tolist() == [7, 2, 1, 0, 4]
    assert mnist.train.inputs.shape == (60000, 28, 28) and round(mnist.train.inputs.mean() / 255, 4) == 0.1307
    breast = load(shared / "data/medmnist/breastmnist.npz")
    assert [len(split) for split in splits(breast)] == [546, 78, 156] and breast.classes[0] == "malignant"
