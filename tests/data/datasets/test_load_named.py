"""Downloads come from a server on loopback, which takes the place of the whole catalogue."""

import functools
import gzip
import hashlib
import http.server
import io
import pickle
import struct
import tarfile
import threading
from importlib.metadata import version
from types import SimpleNamespace

import numpy as np
import pytest

from misspec import InputError
from misspec.data import load
from misspec.data.datasets.readers import _catalogue, _download

GREY = np.random.default_rng(0).integers(0, 256, (40, 28, 28), dtype=np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (60, 32, 32, 3), dtype=np.uint8)
LABELS = np.arange(60, dtype=np.uint8) % 10


def md5(content):
    return hashlib.md5(content).hexdigest()


def idx(array):
    return struct.pack(f">{1 + array.ndim}I", 2048 + array.ndim, *array.shape) + array.tobytes()


IDX_FILES = {
    "train-images-idx3-ubyte": idx(GREY[:30]),
    "train-labels-idx1-ubyte": idx(LABELS[:30]),
    "t10k-images-idx3-ubyte": idx(GREY[30:]),
    "t10k-labels-idx1-ubyte": idx(LABELS[30:40]),
}
BATCHES = {
    name: pickle.dumps({"data": images.transpose(0, 3, 1, 2).reshape(10, -1), "labels": list(range(10))}, 3)
    for name, images in zip(_catalogue.CIFAR10_BATCHES, np.split(COLOUR, 6), strict=True)
}


def tar(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, member in members.items():
            header = tarfile.TarInfo(f"cifar-10-batches-py/{name}")
            header.size = len(member)
            archive.addfile(header, io.BytesIO(member))
    return content.getvalue()


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """The folder that the server offers."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:

        def offer(name, content):
            (folder / name).write_bytes(content)
            return _catalogue.Download(name, f"http://127.0.0.1:{server.server_port}/{name}?download=1", md5(content))

        medical = io.BytesIO()
        parts = {"images": GREY[:6], "labels": LABELS[:6, None] % 2}
        np.savez(medical, **{f"{split}_{role}": parts[role] for split in ("train", "val", "test") for role in parts})
        files = tuple(offer(f"{name}.gz", gzip.compress(content)) for name, content in IDX_FILES.items())
        monkeypatch.setattr(_catalogue, "IDX", {"mnist": files, "fashion-mnist": files})
        monkeypatch.setattr(_catalogue, "CIFAR10", offer("cifar-10-python.tar.gz", tar(BATCHES)))
        monkeypatch.setattr(_catalogue, "MEDMNIST", {"breastmnist_64": offer("breastmnist_64.npz", medical.getvalue())})
        monkeypatch.setenv("MISSPEC_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield folder
        server.shutdown()


def test_idx_files_are_downloaded_once(served):
    dataset = load("MNIST", validation=0)
    assert np.array_equal(dataset.train.inputs, GREY[:30]) and np.array_equal(dataset.test.targets, LABELS[30:40])
    for file in served.iterdir():
        file.unlink()
    assert load(**dataset.recipe).test.digest() == dataset.test.digest() and dataset.recipe["source"] == "mnist"


def test_fashion_mnist_is_known_by_its_labels(served, monkeypatch):
    assert load(served).classes[9] == "9"
    monkeypatch.setattr(_catalogue, "FASHION_TEST_LABELS_SHA256", hashlib.sha256(LABELS[30:40]).hexdigest())
    assert load("FashionMNIST").classes[9] == load(served).classes[9] == "Ankle boot"


def test_cifar10_planes_become_pixels():
    dataset = load("CIFAR-10", validation=0)
    assert np.array_equal(dataset.train.inputs, COLOUR[:50]) and np.array_equal(dataset.test.inputs, COLOUR[50:])
    assert dataset.classes[dataset.test.targets[3]] == "cat"


def test_medmnist_keeps_its_splits_and_names():
    dataset = load("BreastMNIST_64")
    assert dataset.validation.targets.tolist() == [0, 1] * 3 and dataset.classes[0] == "malignant"


def test_a_wrong_or_missing_download_leaves_nothing(served, tmp_path):
    (served / "breastmnist_64.npz").write_bytes(b"<html>Please log in</html>")
    with pytest.raises(InputError, match=r"could not be downloaded: MD5 hash .* does not match"):
        load("breastmnist_64")
    (served / "breastmnist_64.npz").unlink()
    with pytest.raises(InputError, match=r"404.* put that file in"):
        load("breastmnist_64")
    assert not [file for file in (tmp_path / "cache").rglob("*") if file.is_file()]


@pytest.fixture
def faulty(monkeypatch):
    """``faulty(*faults)`` makes the server fail so, in turn. It returns the requests' agents, and the pauses."""

    def arrange(*faults):
        agents, pauses, serve = [], [], http.server.SimpleHTTPRequestHandler.do_GET

        def answer(handler):
            agents.append(handler.headers["User-Agent"])
            if len(agents) > len(faults):
                serve(handler)
            elif fault := faults[len(agents) - 1]:
                status, headers = fault
                handler.send_response(status)
                for header in headers.items():
                    handler.send_header(*header)
                handler.end_headers()

        monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_GET", answer)
        monkeypatch.setattr(_download, "time", SimpleNamespace(sleep=pauses.append))
        return agents, pauses

    return arrange


def test_downloads_name_the_program_and_outlast_passing_faults(faulty):
    hung_up, cut_short = None, (200, {"Content-Length": "999"})
    agents, pauses = faulty((429, {"Retry-After": "30"}), (503, {"Retry-After": "soon"}), hung_up, cut_short)
    assert len(load("breastmnist_64").test) == 6
    assert agents == [f"misspec/{version('misspec')}"] * 5
    assert pauses == [30, 2, 4, 8]


@pytest.mark.parametrize(
    ("fault", "requests", "message"),
    [((500, {}), 5, "in 5 tries: 500"), ((403, {}), 1, "403"), ((429, {"Retry-After": "3600"}), 1, "in 3,600 s")],
)
def test_lasting_faults_end_a_download(faulty, fault, requests, message):
    agents, _ = faulty(*[fault] * 9)
    with pytest.raises(InputError, match=message):
        load("breastmnist_64")
    assert len(agents) == requests


def test_a_damaged_copy_is_downloaded_again(tmp_path):
    first = load("breastmnist_64")
    next((tmp_path / "cache").rglob("*.npz")).write_bytes(b"cut")
    assert load("breastmnist_64").test.digest() == first.test.digest()


def test_pickles_are_opened_only_behind_their_checksum(served, tmp_path, monkeypatch):
    assert len(load(served / "cifar-10-python.tar.gz").test) == 10
    other = tar({**BATCHES, "test_batch": pickle.dumps(print)})
    (tmp_path / "other.tar.gz").write_bytes(other)
    with pytest.raises(InputError, match="does not have the checksum"):
        load(tmp_path / "other.tar.gz")
    monkeypatch.setattr(_catalogue, "CIFAR10", _catalogue.Download("other.tar.gz", "", md5(other)))
    with pytest.raises(InputError, match=r"asks for builtins\.print"):
        load(tmp_path / "other.tar.gz")


def test_the_unpacked_cifar10_folder(tmp_path, monkeypatch):
    for name, content in BATCHES.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match="data_batch_1 does not have the checksum"):
        load(tmp_path)
    monkeypatch.setattr(_catalogue, "CIFAR10_BATCHES", {name: md5(content) for name, content in BATCHES.items()})
    assert np.array_equal(load(tmp_path).test.inputs, COLOUR[50:])


def test_idx_as_torchvision_leaves_it(tmp_path):
    (tmp_path / "raw").mkdir()
    for name, content in IDX_FILES.items():
        (tmp_path / "raw" / name).write_bytes(content)
        (tmp_path / "raw" / f"{name}.gz").write_bytes(gzip.compress(content))
    assert np.array_equal(load(tmp_path).test.inputs, GREY[30:])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(idx(GREY[30:])[:-1]), "ends before"),
        (gzip.compress(idx(GREY[30:]))[:-9], "cannot be read"),
        (gzip.compress(idx(GREY[30:]) + b"x"), "longer than its header"),
        (gzip.compress(idx(GREY[31:])), "has 9 examples"),
        (gzip.compress(b"<html>"), "not an IDX file"),
        (gzip.compress(struct.pack(">4I", 2051, 2**31, 2**10, 2**10)), "the limit is"),
        (b"plain", "cannot be read"),
    ],
    ids=range(7),
)
def test_damaged_idx_files_are_named(served, content, message):
    (served / "t10k-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=f"t10k-images.*{message}"):
        load(served)
