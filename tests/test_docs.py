"""The docs' examples run, and their links lead somewhere."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support import REPOSITORY, cli

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.mark.parametrize("block", blocks("python"))
def test_a_python_example_runs(block):
    Path("example.py").write_text(block)
    is_test = "def test_" in block or "Contract)" in block
    subprocess.run([sys.executable, *["-m", "pytest"] * is_test, "example.py"], check=True)
    for command in re.findall(r"^# \$ wakelog (.*)", block, re.M):
        cli(*command.split())


@pytest.mark.parametrize("block", blocks("toml"))
def test_a_settings_example_is_accepted(block):
    if "wakelog" in tomllib.loads(block).get("tool", {}):
        Path("pyproject.toml").write_text(block)
        subprocess.run([sys.executable, "-c", "import wakelog; wakelog.Pipeline()"], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_pages_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_ci_runs_the_readmes_test_command():
    command = re.findall(r"```sh\n(.*?)\n```", PAGES[0].read_text())[1]
    assert command in (REPOSITORY / ".ci/run").read_text().splitlines()
