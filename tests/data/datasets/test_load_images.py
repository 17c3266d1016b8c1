import os
import shutil
import zipfile

import numpy as np
import pytest
from PIL import ExifTags, Image

from misspec import InputError, MisspecWarning
from misspec.data import load


def save(path, colour=0, size=(8, 6), mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path)
    return path


@pytest.fixture
def pets(tmp_path):
    for number in range(10):
        save(tmp_path / f"pets/cat/{number}.png", (number, 0, 0))
        save(tmp_path / f"pets/chien é/{number}.PNG", (number, 1, 0))
    return tmp_path / "pets"


def test_folders_are_classes(pets):
    dataset = load(pets)
    assert dataset.classes == ("cat", "chien é") and dataset.input_shape == (6, 8, 3) and dataset.name == "pets"
    for split in (dataset.train, dataset.validation, dataset.test):
        assert np.array_equal(split.inputs[:, 0, 0, 1], split.targets)
        assert [int(name[-5]) for name in split.ids] == split.inputs[:, 0, 0, 0].tolist()


@pytest.mark.parametrize("slash", ["/", "\\"])
def test_a_zip_with_a_wrapper_and_litter_equals_its_folder(pets, tmp_path, slash):
    with zipfile.ZipFile(tmp_path / "pets.zip", "w") as archive:
        for file in sorted(pets.glob("*/*"), reverse=True):
            archive.writestr(slash.join(file.parts[-3:]), file.read_bytes())
        for litter in ("__MACOSX/pets/cat/._0.png", "pets/cat/.DS_Store", "pets/cat/Thumbs.db", "pets/README.txt"):
            archive.writestr(litter, "litter")
    assert load(tmp_path / "pets.zip").train.digest() == load(pets).train.digest()


def test_split_folders_are_kept(pets, tmp_path):
    for split in ("Train", "val"):
        shutil.copytree(pets, tmp_path / "all" / split)
    save(tmp_path / "all/test/chien é/deeper/1.png")
    dataset = load(tmp_path / "all")
    assert (len(dataset.train), len(dataset.validation), dataset.test.targets.tolist()) == (20, 20, [1])
    save(tmp_path / "all/extra/cat/1.png")
    with pytest.raises(InputError, match=r"extra/cat/1\.png lies outside"):
        load(tmp_path / "all")


def test_a_class_may_have_the_name_of_a_split(pets):
    (pets / "cat").rename(pets / "train")
    with pytest.warns(MisspecWarning, match="'train' is taken as a class"):
        assert load(pets).classes == ("chien é", "train")
    save(pets / "test/0.png")
    with pytest.raises(InputError, match="lies outside"):
        load(pets)


def test_a_folder_that_cannot_be_listed_is_not_skipped(pets, monkeypatch):
    def scandir(folder, real=os.scandir):
        if str(folder).endswith("cat"):
            raise PermissionError(13, "Permission denied", folder)
        return real(folder)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(InputError, match="cat cannot be listed: Permission denied"):
        load(pets)


def test_links_are_followed_but_not_in_circles(pets, tmp_path):
    expected = load(pets).train.digest()
    (pets / "cat").rename(tmp_path / "elsewhere")
    (pets / "cat").symlink_to(tmp_path / "elsewhere")
    (pets / "cat/back").symlink_to(pets)
    assert load(pets).train.digest() == expected


def test_sizes_are_made_equal_with_a_word(pets):
    save(pets / "cat/wide.jpg", size=(40, 10))
    with pytest.warns(MisspecWarning, match="1 of 21 images were scaled and cropped to 6 rows of 8"):
        assert load(pets).input_shape == (6, 8, 3)
    assert load(pets, image_size=(3, 5)).input_shape == (3, 5, 3)


def test_photographs_are_made_smaller_by_default(tmp_path):
    with pytest.warns(MisspecWarning, match="256 rows of 384"):
        load(save(tmp_path / "one.jpg", size=(900, 600)), test=0, validation=0)


def test_unlabelled_images_in_natural_order(pets, tmp_path):
    for number in (10, 9):
        save(tmp_path / f"new/image{number}.png", number, size=(30, 30), mode="L")
    layout = load(pets).layout
    new = load(tmp_path / "new", like=layout).test
    assert new.ids.tolist() == ["image9.png", "image10.png"] and new.targets is None
    assert new.inputs.shape == (2, 6, 8, 3) and (new.inputs[1] == 10).all()
    assert len(load(tmp_path / "new/image9.png", like=layout).test) == 1


@pytest.mark.parametrize(
    ("mode", "colour", "pixel"),
    [("L", 9, 9), ("1", 1, 255), ("I;16", 0x8000, 128), ("RGBA", (1, 2, 3, 0), [255] * 3), ("P", (1, 2, 3), [1, 2, 3])],
)
def test_pixel_formats(tmp_path, mode, colour, pixel):
    inputs = load(save(tmp_path / "one.png", colour, mode=mode), test=0, validation=0).train.inputs
    assert inputs[0, 0, 0].tolist() == pixel


def test_a_16_bit_pgm(tmp_path):
    (tmp_path / "one.pgm").write_bytes(b"P5 2 1 65535 \x80\x00\xff\xff")
    assert load(tmp_path / "one.pgm", test=0, validation=0).train.inputs.tolist() == [[[128, 255]]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("one.jpg", {"quality": 100}),
        ("phone.jpg", {"quality": 100, "format": "MPO", "save_all": True, "append_images": [Image.new("L", (4, 4))]}),
        ("one.png", {}),
        ("one.tif", {}),
    ],
)
def test_a_camera_held_sideways(tmp_path, name, options):
    upright = np.zeros((32, 16), np.uint8)
    upright[:16] = 255
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / name, exif=exif, **options)
    assert np.array_equal(load(tmp_path / name, test=0, validation=0).train.inputs[0], upright)


def test_bad_files_are_named(pets, monkeypatch):
    (pets / "cat/0.heic").write_bytes(b"?")
    with pytest.warns(MisspecWarning, match=r"not being images: 'cat/0\.heic'"):
        load(pets)
    whole = (pets / "cat/0.png").read_bytes()
    for content, message in ((b"text", "is not an image"), (whole[:45], "cannot be read")):
        (pets / "cat/0.png").write_bytes(content)
        with pytest.raises(InputError, match=rf"cat/0\.png {message}"):
            load(pets)
    save(pets / "cat/0.png", size=(12, 12))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with pytest.raises(InputError, match=r"cat/0\.png cannot be read: .*exceeds limit"):
        load(pets)
    save(pets / "loose.png")
    with pytest.raises(InputError, match=r"loose\.png is in no class folder"):
        load(pets)
