"""`--version` and `--help`."""

import re

import mmikl


def test_the_version_is_the_packages(command):
    shown = command("--version")
    assert (shown.status, shown.out) == (0, f"mmikl {mmikl.__version__}\n")


def test_the_options_of_add_are_grouped_with_the_five_usual_ones_first(command):
    parts = re.split(r"^(\w[\w ]*):$", command("add", "--help").out, flags=re.MULTILINE)[1:]
    flags = (re.findall(r"^  (--[\w-]+)", text, re.MULTILINE) for text in parts[1::2])
    groups = dict(zip(parts[::2], flags, strict=True))
    assert list(groups)[:2] == ["Arguments", "Most steps need"] and "--no-flip" in groups["Training"]
    assert groups["Most steps need"] == ["--out", "--weights", "--images", "--method", "--val"]
    assert groups["Other options"] == ["--trust-weights", "--overwrite", "--resume"]  # a new option needs its group
