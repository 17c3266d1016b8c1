import io
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from matplotlib.colors import hsv_to_rgb, rgb_to_hsv
from PIL import Image
from scipy import ndimage, stats

from misspec import InputError
from misspec.robustness import CORRUPTIONS, corrupt, corrupted_sets
from misspec.robustness.corruptions import _blur, _digital, _filters, _textures

ROUGH = np.random.default_rng(0).integers(0, 256, (3, 33, 40, 3), dtype=np.uint8)
SMOOTH = (ndimage.gaussian_filter(ROUGH - 128.0, (0, 1.5, 1.5, 0)) * 3 + 120).clip(0, 255).astype(np.uint8)
DETERMINISTIC = {"defocus_blur", "zoom_blur", "brightness", "contrast", "pixelate", "jpeg_compression"}


def assert_truncation_of(actual, exact):
    error = np.clip(exact, 0, 255) - actual
    assert error.min() > -0.01 and error.max() < 1.01


@pytest.mark.parametrize("shape", [(2, 28, 28), (2, 1, 1), (1, 5, 37, 3), (1, 3, 3, 3), (0, 8, 8)])
def test_every_set_keeps_the_shape_and_follows_its_seed(shape):
    images = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    images.flags.writeable = False
    state = str(np.random.get_state())  # noqa: NPY002
    first, second = (list(corrupted_sets(images, rng=7)) for _ in range(2))
    assert len(first) == 75 and str(np.random.get_state()) == state  # noqa: NPY002
    for (name, _, one), (_, _, two) in zip(first, second, strict=True):
        assert one.shape == shape and one.dtype == np.uint8 and np.array_equal(one, two), name


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_severity_and_independence(name):
    copies = np.repeat(SMOOTH[:1], 60, axis=0)
    mild, harsh = corrupt(copies, name, 1, rng=0), corrupt(copies, name, 5, rng=0)
    assert 0 < abs(mild - 1.0 * copies).mean() < abs(harsh - 1.0 * copies).mean()
    distinct = len({image.tobytes() for image in harsh})
    assert distinct == 1 if name in DETERMINISTIC else distinct > 50


@pytest.mark.parametrize("name", ["defocus_blur", "glass_blur", "motion_blur", "zoom_blur", "elastic_transform"])
def test_images_and_channels_do_not_leak_into_each_other(name):
    flat = np.broadcast_to(np.arange(12, dtype=np.uint8).reshape(4, 1, 1, 3) * 20, (4, 32, 36, 3))
    assert np.array_equal(corrupt(flat, name, 2, rng=0), flat)


def test_gaussian_noise():
    noisy = corrupt(np.full((50, 32, 32), 128, np.uint8), "gaussian_noise", 2, rng=0)
    assert noisy.mean() == pytest.approx(127.5, abs=0.5) and noisy.std() == pytest.approx(0.12 * 255, rel=0.01)


@pytest.mark.parametrize(("severity", "photons", "level"), [(1, 60, 20), (1, 60, 255), (3, 12, 130), (5, 3, 1)])
def test_shot_noise_is_poisson(severity, photons, level):
    noisy = corrupt(np.full((200, 32, 32), level, np.uint8), "shot_noise", severity, rng=0)
    counts = np.ceil(noisy.ravel() * (photons / 255) - 1e-9).astype(int)
    observed = np.bincount(counts, minlength=photons + 1).cumsum() / counts.size
    exact = stats.poisson.cdf(np.arange(photons), level * photons / 255)
    assert (abs(observed[:-1] - exact) <= 4 * np.sqrt(exact * (1 - exact) / counts.size) + 2 / counts.size).all()
    assert not corrupt(np.zeros((50, 32, 32), np.uint8), "shot_noise", severity, rng=0).any()


def test_impulse_noise():
    noisy = corrupt(np.full((50, 32, 32, 3), 9, np.uint8), "impulse_noise", 5, rng=0)
    assert [np.mean(noisy == value) for value in (0, 9, 255)] == pytest.approx([0.135, 0.73, 0.135], abs=0.004)


def test_defocus_is_a_disk():
    disk = (np.hypot(*np.mgrid[-3:4, -3:4]) <= 3) / 29
    exact = ndimage.correlate(ROUGH.astype(float), disk[None, :, :, None], mode="mirror")
    assert_truncation_of(corrupt(ROUGH, "defocus_blur", 1), exact)


@pytest.mark.parametrize("reach", [1, 2, 4])
def test_glass_sweep_equals_the_loop_over_pixels(reach):
    shape = (2, 14, 17)
    down, right = np.random.default_rng(reach).integers(-reach, reach, (2, 2, 14 - 2 * reach, 17 - 2 * reach))
    expected = np.arange(math.prod(shape)).reshape(shape)
    for n, i, j in reversed(list(np.ndindex(down.shape))):
        row, column = i + reach + 1, j + reach + 1
        expected[n, row, column] = expected[n, row + down[n, i, j], column + right[n, i, j]]
    assert np.array_equal(_blur.swept_sources(shape, reach, down, right), expected.ravel())


@pytest.mark.parametrize(("edge", "mode"), [("edge", "nearest"), ("symmetric", "reflect")])
def test_gaussian_operators_match_scipy(edge, mode):
    planes = _filters.planar(ROUGH)
    operators = [(_filters.gaussian_operator(33, 1.5, 3, edge), _filters.gaussian_operator(40, 0.7, 3, edge))]
    expected = ndimage.gaussian_filter(planes, (0, 0, 1.5, 0.7), mode=mode, truncate=3)
    np.testing.assert_allclose(_filters.separable(planes, operators), expected, atol=1e-3)


def test_motion_follows_each_images_own_angle():
    planes, angles = _filters.planar(ROUGH), np.array([-44.0, 10.0, -100.0])
    weights = stats.norm.pdf(np.arange(41), scale=15)
    expected = np.zeros(planes.shape)
    for n, angle in enumerate(np.radians(angles)):
        for tap, weight in enumerate(weights / weights.sum()):
            down, right = round(tap * math.sin(angle)), round(tap * math.cos(angle))
            if abs(down) < 33 and abs(right) < 40:
                expected[n] += weight * ndimage.shift(planes[n], (0, -down, -right), order=0, mode="nearest")
    np.testing.assert_allclose(_filters.streaked(planes, angles, 20, 15), expected, atol=1e-3)


def test_zoom_matches_scipy():
    layers = [ROUGH[0].astype(float)]
    for factor in 1 + 0.03 * np.arange(11):
        rows, columns = (math.ceil(side / factor) for side in (33, 40))
        centre = layers[0][(33 - rows) // 2 :][:rows, (40 - columns) // 2 :][:, :columns]
        layers.append(ndimage.zoom(centre, (factor, factor, 1), order=1, mode="nearest")[:33, :40])
    assert_truncation_of(corrupt(ROUGH, "zoom_blur", 5)[0], np.mean(layers, axis=0))


def test_displacement_matches_scipy():
    planes = _filters.planar(ROUGH)
    shifts = np.random.default_rng(0).uniform(-6, 6, (3, 2, 33, 40)).astype(np.float32)
    moved = _digital.displaced(planes, shifts)
    for n, channel in np.ndindex(3, 3):
        places = np.mgrid[:33, :40] + shifts[n]
        expected = ndimage.map_coordinates(planes[n, channel], places, order=1, mode="reflect")
        np.testing.assert_allclose(moved[n, channel], expected, atol=1e-3)


def test_brightness_and_contrast():
    images = ROUGH * (ROUGH[..., :1] > 20)
    hsv = rgb_to_hsv(images / 255)
    hsv[..., 2] = np.minimum(hsv[..., 2] + 0.3, 1)
    assert_truncation_of(corrupt(images, "brightness", 3), 255 * hsv_to_rgb(hsv))
    assert_truncation_of(corrupt(images[..., 0], "brightness", 3), images[..., 0] + 76.5)
    means = images.mean(axis=(1, 2), keepdims=True)
    assert_truncation_of(corrupt(images, "contrast", 2), means + 0.3 * (images - means))


@pytest.mark.parametrize("images", [ROUGH, ROUGH[..., 0]], ids=["colour", "grey"])
def test_pixelate_and_jpeg_match_pillow_on_one_image(images):
    image, file = Image.fromarray(images[1]), io.BytesIO()
    coarse = image.resize((16, 13), Image.Resampling.BOX).resize(image.size, Image.Resampling.NEAREST)
    assert np.array_equal(corrupt(images, "pixelate", 3)[1], coarse)
    image.save(file, "JPEG", quality=15)
    assert np.array_equal(corrupt(images, "jpeg_compression", 3)[1], Image.open(file))


def test_snow_on_black_is_flakes_and_their_half_turn_over_a_veil():
    snowy = corrupt(np.zeros((20, 32, 32), np.uint8), "snow", 1, rng=0)
    assert snowy.min() == int(0.2 * 127.5) and snowy.max() > 80 and np.array_equal(snowy, snowy[:, ::-1, ::-1])
    assert abs(np.diff(1.0 * snowy, axis=1)).mean() < abs(np.diff(1.0 * snowy, axis=2)).mean()


def test_fog_spans_its_closed_form_range():
    foggy = corrupt(np.full((5, 32, 32), 204, np.uint8), "fog", 2, rng=0)
    assert (foggy.min(axis=(1, 2)) == int(204 * 0.8 / 2.8)).all() and (foggy.max(axis=(1, 2)) == 204).all()


def test_frost_blends_generated_or_given_textures():
    assert _textures.ice()[0].mean(axis=(0, 1)) == pytest.approx([78, 149, 166], abs=1)
    assert_truncation_of(corrupt(ROUGH, "frost", 2, textures=[SMOOTH[0]]), 0.8 * ROUGH + 0.6 * SMOOTH[0])
    small_and_grey = np.full((4, 4), 100, np.uint8)
    assert_truncation_of(corrupt(ROUGH, "frost", 2, textures=[small_and_grey]), 0.8 * ROUGH + 60)


def test_a_set_does_not_depend_on_which_others_are_made():
    *_, (name, severity, among_others) = corrupted_sets(ROUGH, names=["snow", "fog"], rng=1)
    ((_, _, alone),) = corrupted_sets(ROUGH, names=["fog"], severities=[5], rng=1)
    assert (name, severity) == ("fog", 5) and np.array_equal(alone, among_others)


def test_sets_are_streamed():
    images = np.zeros((1500, 32, 32, 3), np.uint8)
    tracemalloc.start()
    count = sum(1 for _ in corrupted_sets(images, names=["contrast", "impulse_noise"]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10 and peak < 3 * images.nbytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ROUGH / 255, "fog", 1), "must be uint8"),
        ((ROUGH.transpose(0, 3, 1, 2), "fog", 1), "Channels come last"),
        ((ROUGH[0, :, :, 0], "fog", 1), r"image\[None\]"),
        ((ROUGH, "rain", 1), "not 'rain'"),
        ((ROUGH, "fog", 0), "severity must be a whole number from 1 to 5"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        corrupt(*arguments)


def test_corruptions_do_not_load_torch():
    code = "import sys; from misspec.robustness import corrupt; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
