import html
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from scipy import stats

import misspec

NAMES = ["<script>document.title='hacked'</script>", r"$\oops$ [bold]", "_=1+1 模型"]


@pytest.fixture(scope="module")
def result():
    models = dict(zip(NAMES, [stats.norm(0), stats.norm(0.05), stats.norm(50)], strict=True))
    return misspec.compare(models, np.random.default_rng(0).normal(size=60), rng=0)


@pytest.fixture(scope="module")
def page(result, tmp_path_factory):
    def experiment(rng):
        centre = rng.normal(0.5)
        return misspec.Replication(
            {"a": stats.norm(0), "b": stats.norm(1)}, *np.split(rng.normal(centre, 1, 500), [99])
        )

    calibration = misspec.calibrate({NAMES[0]: experiment}, c=[0.25, 1], n_experiments=6, n_paths=32, rng=0)
    return misspec.report.write(result, tmp_path_factory.mktemp("report") / "report.html", calibration)


def test_the_page_opens_with_the_verdict_and_needs_no_network(result, page):
    text = page.read_text(encoding="utf-8")
    assert html.unescape(re.search("<h1>(.*)</h1>", text)[1]) == str(result).splitlines()[0]
    assert "<script" not in text
    assert re.findall(r'(?:src|href)="(.{15})', text) == ["data:image/png;"] * 6
    assert "rejected at every c tried" in text


def test_a_browser_shows_the_names_as_text_and_every_picture(page, tmp_path):
    browser = shutil.which(os.environ.get("MISSPEC_CHROMIUM", "chromium"))
    if browser is None:
        pytest.skip("Chromium is not on the PATH; MISSPEC_CHROMIUM can name it")
    probe = tmp_path / "probe.html"
    probe.write_text(
        f"""<body><iframe width=390 src="{page.as_uri()}" onload="
        const page = this.contentDocument;
        document.body.textContent = [page.title, [...page.images].filter(image => image.naturalWidth > 0).length,
            page.documentElement.scrollWidth <= 390, page.querySelector('h1').textContent].join('|')"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}", probe.as_uri()]
    shown = html.unescape(subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout)
    assert "Comparison of models|6|true|Best: " in shown
    assert all(name in shown for name in NAMES)


def test_plots_draw_the_numbers_of_the_result(result):
    matrix = misspec.plot.probabilities(result).axes[0].images[0].get_array()
    np.testing.assert_array_equal(matrix, result.probability)
    diamonds = [line.get_xdata()[0] for line in misspec.plot.risks(result).axes[0].lines if line.get_marker() == "D"]
    np.testing.assert_allclose(diamonds, result.table["difference"], atol=1e-9)
    assert len(misspec.plot.quantiles(result, models=NAMES[:1], n_paths=5).axes[0].lines) == 7
    with pytest.raises(misspec.InputError, match="must be among"):
        misspec.plot.quantiles(result, models=["unknown"])


@pytest.mark.filterwarnings("ignore::misspec.MisspecWarning")
def test_a_verdict_with_no_uncertainty_has_a_page(tmp_path):
    result = misspec.compare({name: misspec.Losses([1.0] * 9, [1.0] * 9) for name in "ab"}, c=0)
    assert "Best: a. Also possible: b." in misspec.report.write(result, tmp_path / "a.html").read_text(encoding="utf-8")


def test_other_objects_have_no_report(tmp_path):
    with pytest.raises(misspec.InputError, match="no report for a dict"):
        misspec.report.write({}, tmp_path / "a.html")
