"""Reads the commands out of the docs."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def commands(page, until=None):
    """The words of each line in a page's shell blocks, or in those above the heading ``until``."""
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```sh\n(.*?)^```", text[: text.index(f"# {until}\n")] if until else text, re.M | re.S)
    return shell_lines("".join(blocks))


def shell_lines(script):
    lines = (shlex.split(line, comments=True) for line in script.replace("\\\n", "").splitlines())
    return [words for words in lines if words]
