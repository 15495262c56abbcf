"""The docs name only commands, flags, files and headings that exist. The stories run the tutorials."""

import re

import pytest
import typer
from pages import PAGES, ROOT, commands
from reference import reference

from mmikl.cli import app
from mmikl.cli.lists import spread_lists

COMMANDS = typer.main.get_command(app).commands
#: Those of pip, torchrun and MMDeploy.
OTHERS_FLAGS = {"--no-deps", "--nproc-per-node"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)


def script_flags(*scripts):
    return {flag for path in scripts for flag in re.findall(r'"(--[\w-]+)"', path.read_text())}


@each_page
def test_commands_parse_and_name_files_of_the_project(page):
    for words in commands(page):
        if "mmikl" in words:
            name, *arguments = spread_lists(
                words[words.index("mmikl") + 1 : words.index(">") if ">" in words else None]
            )
            COMMANDS[name].make_context(name, arguments)
        if "tools/deploy.py" in words:  # MMDeploy's
            continue
        paths = [
            ROOT / path for word in words for path in re.findall(r"^(?:\w+=)?((?:tools|configs|benchmarks)/.*)", word)
        ]
        assert all(path.is_file() for path in paths), words
        if words[0] == "python":
            known = script_flags(ROOT / words[1], ROOT / "mmikl/cli/scripts.py")
            assert {word for word in words if word.startswith("--")} <= known, words


@each_page
def test_flags_in_the_text_exist(page):
    known = {flag for each in COMMANDS.values() for one in each.params for flag in (*one.opts, *one.secondary_opts)}
    scripts = [*ROOT.glob("tools/*.py"), *ROOT.glob("benchmarks/*.py"), ROOT / "tests/stress.py"]
    known |= script_flags(*scripts, ROOT / "mmikl/cli/scripts.py") | OTHERS_FLAGS | {"--help"}
    assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", prose(page))) <= known


@each_page
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", line).lower().replace(" ", "-") for line in headings], path


def test_the_command_reference_is_what_the_command_says():
    stored = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert stored == reference(), "Run: python tests/reference.py > docs/reference.md"
