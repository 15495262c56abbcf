"""The report, as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import mmikl
from mmikl.annotations.records import Box, ImageRecord, Instance, Labels, Point
from mmikl.core.label_space import LabelSpace
from mmikl.core.model_dir import Manifest, StepRecord
from mmikl.core.scores import CHANGE, Intervals, Scores
from mmikl.report.cases import galleries
from mmikl.report.score_tables import label_history_table
from mmikl.tasks.scoring import inspect_predictions
from mmikl.tasks.task import all_tasks

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
NAME = "<script>document.title='run'</script>"
PHONE = 360
# Shows the page in a frame as wide as a phone, and writes what the browser made of it into the title.
PROBE = """<meta charset="utf-8"><title></title><iframe style="width: %dpx" srcdoc="%s"></iframe>
<script>onload = () => {
    const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
    const shown = () => all('.crop g.old').filter(layer => getComputedStyle(layer).display != 'none').length;
    const old = shown();
    page.querySelector('.old input').click();
    document.title = JSON.stringify({
        title: page.title, scripts: page.scripts.length, first: page.querySelector('h2').textContent,
        images: page.images.length, broken: all('img').filter(image => !image.naturalWidth).length,
        overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth, old: [old, shown()],
        names: all('td:first-child, .matrix th, figcaption b').map(cell => cell.textContent)})}</script>"""


def in_chromium(page, folder):
    probe = folder / "probe.html"
    probe.write_text(PROBE % (PHONE, html.escape(page.read_text(encoding="utf-8"))), encoding="utf-8")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    words = [CHROMIUM, "--headless", "--disable-gpu", *quiet, *as_root, f"--user-data-dir={folder / 'profile'}"]
    shown = subprocess.run([*words, "--dump-dom", probe.as_uri()], capture_output=True, timeout=120)
    facts = json.loads(html.unescape(re.search("<title>(.*?)</title>", shown.stdout.decode())[1]))
    assert (facts["scripts"], facts["broken"], facts["overflow"]) == (0, 0, 0) and facts["images"] > 8
    assert facts["old"][0] > 0 == facts["old"][1]
    return facts


@pytest.fixture(scope="module")
def model(first, figures, tmp_path_factory):
    out = tmp_path_factory.mktemp("report") / "new"
    return mmikl.add(first, figures.legs, out, val=figures.test, rename={"left_knee": NAME}, epochs=2, device="cpu")


def test_the_page_is_self_contained_and_has_every_part(model):
    text = (model.path / "report.html").read_text(encoding="utf-8")
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', text))
    parts = ("true forgetting", "not accuracy", "confidence after", "moved most", "largest errors", "Loss")
    for part in (*parts, "within each distance", "Each label over the steps", "images/test-0"):
        assert part in text


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_chromium_shows_the_verdict_first_and_a_script_label_as_text(model, tmp_path):
    facts = in_chromium(model.path / "report.html", tmp_path)
    assert (facts["title"], facts["first"]) == ("new", model.verdict.headline) and NAME in facts["names"]


@pytest.mark.slow
def test_eighty_classes_in_chinese_fit_a_phone_and_ten_megabytes(pretend, tmp_path):
    """The images are noise, which no JPEG can make smaller."""
    names, rng = [f"第{index}类的很长的名字" for index in range(79)] + [NAME], np.random.default_rng(0)

    def guess(index, name):
        return name if rng.random() < 0.6 else names[rng.integers(80)], rng.uniform(0.05, 1)

    scene = pretend(names[:70], names[70:], guess, guess, 25, lambda index: names[index % 5 :: 5], side=800)
    scene.run(report="report.html")
    text = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "report.html").stat().st_size < 10e6 and text.count("<polyline") == 80 + 70
    assert "图 " in text and "worse than the old one" in text and "The commonest confusions" in text
    if CHROMIUM:
        assert {*names, "background"} <= set(in_chromium(tmp_path / "report.html", tmp_path)["names"])


def test_the_worst_case_is_enlarged_round_the_error_with_all_three_marks(tmp_path):
    Image.new("RGB", (1000, 800)).save(tmp_path / "a.png")

    def points(*xs, score=None):
        own = (Instance("x", Box(0, 0, 1000, 800), dict(tip=Point(x, 300, 2, score))) for x in xs)
        images = (ImageRecord(f"{k}.png", tmp_path / "a.png", (1000, 800), None, (i,)) for k, i in enumerate(own))
        return Labels("", tuple(images), ("x",), ("tip",))

    truth, before, after = points(600, 600, 600), points(604, 900, 590, score=0.9), points(650, 910, 588, score=0.2)
    part, space = all_tasks()["pose"].evaluation, LabelSpace().grow(["tip"])
    shown = galleries(inspect_predictions(part, space, truth, after, before, None, dict(tip=0.3)), ())
    (worse,) = shown["Where the new model is worse than the old one"]
    assert (worse.file, worse.title, worse.view) == ("0.png", "tip is 50.0 px off", Box(525, 200, 200, 200))
    marks = {layer: (mark.place.x, mark.faint) for layer, (mark,) in worse.layers.items()}
    assert marks == dict(label=(600, False), old=(604, False), new=(650, True))
    assert [case.file for case in shown["The largest errors on the old labels"]] == ["1.png", "2.png"]


def only_case(folder, size, label, predicted):
    """The report's case for one keypoint on a white image, and its crop in grey."""
    Image.new("RGB", size, "white").save(folder / "a.png")

    def marked(place, score=None):
        own = Instance("x", Box(0, 0, *size), dict(tip=Point(*place, 2, score)))
        return Labels("", (ImageRecord("a.png", folder / "a.png", size, None, (own,)),), ("x",), ("tip",))

    part, space = all_tasks()["pose"].evaluation, LabelSpace().grow(["tip"])
    inspection = inspect_predictions(part, space, marked(label), marked(predicted, 0.9), None, None, dict(tip=0.3))
    ((case,),) = galleries(inspection, ["tip"]).values()
    return case, np.array(Image.open(BytesIO(b64decode(case.crop))).convert("L"))


@pytest.mark.parametrize(("x", "view"), [(300_000, Box(25, 0, 100, 100)), (-1e12, Box(-25, 0, 100, 100))])
def test_a_keypoint_far_outside_the_image_leaves_the_image_in_view(x, view, tmp_path):
    """The view ends a quarter of the image beyond its edge, so 100 of the crop's 400 columns are black."""
    case, crop = only_case(tmp_path, (100, 100), (50, 50), (x, 50))
    assert case.view == view and case.layers["new"][0].place.x == x
    assert np.flatnonzero(crop[200] > 128).tolist() == list(range(0, 300) if x > 0 else range(100, 400))


def test_an_error_along_a_whole_panorama_is_shown(tmp_path):
    """A square of this width has more pixels than Pillow allows."""
    case, crop = only_case(tmp_path, (16_000, 400), (1_000, 200), (15_000, 200))
    assert case.view == Box(0, -7_800, 16_000, 16_000)
    assert np.flatnonzero(crop[:, 200] > 128).tolist() == list(range(195, 205))


def test_a_labels_history_starts_at_its_step_and_tells_agreement_from_accuracy():
    def scores(measure, *intervals, **values):
        return Scores(measure, True, {k: {measure: v} for k, v in values.items()}, dict.fromkeys(values, 9), intervals)

    fell = Intervals(("a",), {CHANGE: (-12, -8)})
    history = (
        StepRecord("x", scores=scores("AP50", Intervals(("a",), dict(AP50=(70, 90))), a=80)),
        StepRecord("x", scores=scores("AP50", b=60), agreement=scores("agreement", a=95)),
        StepRecord("x", scores=scores("AP50", a=65), earlier=scores("AP50", fell, a=75)),
    )
    table = label_history_table(Manifest("det", LabelSpace().grow("a").grow("b").grow("c"), history))
    assert table.rows == [["a", "80.00", "[95.00]", "65.00"], ["b", "", "60.00", "-"]]
    assert (table.hints[0, 1], table.hints[0, 3]) == ("70.00 to 90.00, count 9", "count 9\n-10.00, worse")
    assert "No step has measured 1 of the labels." in table.footnote
