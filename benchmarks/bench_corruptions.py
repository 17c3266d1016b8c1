"""The 75 corrupted sets beside imagecorruptions-imaug: agreement, speed and memory.

python benchmarks/bench_corruptions.py [--data DATA] [--sheet FILE.jpg]
"""

import argparse
import time
from collections import deque

import cv2
import imagecorruptions
import numpy as np
from harness import figure, peak_bytes, seconds
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

from misspec.data import load
from misspec.robustness import CORRUPTIONS, corrupt, corrupted_sets

SEVERITIES = range(1, 6)
DETERMINISTIC = {"defocus_blur", "zoom_blur", "brightness", "contrast", "pixelate", "jpeg_compression"}


def patches(count, side):
    """Crops of the two photographs that come with scikit-learn, at half size if the crops are small."""
    photographs = [np.asarray(Image.fromarray(photo).reduce(1 + (side < 100))) for photo in load_sample_images().images]
    rng = np.random.default_rng(0)
    corners = rng.integers(0, np.subtract(photographs[0].shape[:2], side), (count, 2))
    return np.stack([photographs[i % 2][top : top + side, left : left + side] for i, (top, left) in enumerate(corners)])


def peer(images, name, severity):
    def seeded():
        return {"seed": np.random.randint(2**31)} if name in ("impulse_noise", "glass_blur") else {}  # noqa: NPY002

    return np.stack([imagecorruptions.corrupt(image, severity, name, **seeded()) for image in images])


def traits(corrupted, clean):
    """For each image: the mean change, its size, the spread, and the roughness along rows and along columns."""
    corrupted = corrupted.astype(float)
    change = corrupted - clean
    maps = (change, abs(change), abs(corrupted - corrupted.mean((1, 2), keepdims=True)))
    maps += (abs(np.diff(corrupted, axis=1)), abs(np.diff(corrupted, axis=2)))
    return np.stack([values.mean((1, 2, 3)) for values in maps], axis=1)


def compare(images, peer_count):
    """Time both sides set by set, and compare the peer's images with ours."""
    clean = images[:peer_count]
    ours_total = peer_total = 0.0
    print(f"  {'':<20}{'ours µs':>9}{'peer µs':>9}{'ratio':>7}  agreement")
    worst_pixel, worst_z = 0, 0.0
    for name in CORRUPTIONS:
        peer(clean[:1], name, 1), corrupt(clean[:1], name, 1)
        ours_time = peer_time = 0.0
        pixel, differences = 0, []
        for severity in SEVERITIES:
            start = time.process_time()
            theirs = peer(clean, name, severity)
            middle = time.process_time()
            ours = corrupt(images, name, severity, rng=severity)[:peer_count]
            ours_time += (time.process_time() - middle) / len(images)
            peer_time += (middle - start) / peer_count
            pixel = max(pixel, abs(ours.astype(int) - theirs).max())
            differences.append(traits(ours, clean) - traits(theirs, clean))
        differences = np.array(differences)
        # A tenth of a grey level is allowed for the two sides' rounding.
        z = (abs(differences.mean(1)) / np.hypot(differences.std(1, ddof=1) / np.sqrt(peer_count), 0.1)).max()
        if name in DETERMINISTIC:
            agreement, worst_pixel = f"pixels within {pixel}", max(worst_pixel, pixel)
        else:
            agreement = f"statistics within {z:.1f} standard errors" + " (other ice)" * (name == "frost")
            worst_z = max(worst_z, z * (name != "frost"))
        print(f"  {name:<20}{2e5 * ours_time:>9.0f}{2e5 * peer_time:>9.0f}{peer_time / ours_time:>7.1f}  {agreement}")
        ours_total, peer_total = ours_total + ours_time, peer_total + peer_time
    figure("deterministic corruptions: largest difference from the peer", worst_pixel, "/255", at_most=1)
    figure("random ones but frost: largest of 200 differences in statistics", worst_z, "s.e.", at_most=4)
    figure("the 75 sets, against imagecorruptions-imaug", peer_total / ours_total, "×", at_least=5)
    figure("the 75 sets of 10,000 images: ours", 1e4 * ours_total, "s")
    figure("the 75 sets of 10,000 images: imagecorruptions-imaug", 1e4 * peer_total, "s")


def draw_sheet(image, path):
    side, gap = len(image), 16
    sheet = Image.new("RGB", (5 * (side + 4), 3 * (side + gap)), "white")
    for index, name in enumerate(CORRUPTIONS):
        left, top = index % 5 * (side + 4), index // 5 * (side + gap)
        sheet.paste(Image.fromarray(corrupt(image[None], name, 3, rng=1)[0]), (left, top + gap))
        ImageDraw.Draw(sheet).text((left, top + 2), name, fill="black")
    sheet.save(path, quality=88)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="colour images of at least 32 pixels for misspec.data.load, such as cifar10")
    parser.add_argument("--sheet", help="also draw the 15 corruptions at severity 3 into this image file")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    np.random.seed(0)  # noqa: NPY002 - the peer draws from the global generator
    small = load(arguments.data).test.inputs[:1000] if arguments.data else patches(1000, 32)
    large = patches(4, 224)

    print(f"Corruptions of {small.shape[1]} × {small.shape[2]} colour images, CPU time per image")
    compare(small, peer_count=100)

    def stream(images):
        deque(corrupted_sets(images, rng=0), maxlen=0)

    ours = seconds(lambda: stream(large), repeats=1) / len(large)
    theirs = seconds(lambda: [peer(large[:1], name, level) for name in CORRUPTIONS for level in SEVERITIES], repeats=1)
    figure("the 75 sets at 224 × 224, against imagecorruptions-imaug", theirs / ours, "×", at_least=5)
    figure("peak memory while streaming the 75 sets of 200 images", peak_bytes(lambda: stream(small[:200])) / 1e6, "MB")
    figure("the same sets held together", 75 * small[:200].nbytes / 1e6, "MB")
    if arguments.sheet:
        draw_sheet(large[1], arguments.sheet)


if __name__ == "__main__":
    main()
