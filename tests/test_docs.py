"""The docs' examples run, and their links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path

import pytest

import reference
import wakelog
from clusters import Cluster
from model_server import KEY, ModelServer, Turn
from readers import Reader
from support import REPOSITORY, cli, system_program

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
# These pages are followed from top to bottom. On the others, each example stands alone.
GUIDES = [page for page in PAGES if page.parent.name == "guides" or page.stem == "tutorial"]
GUIDES += [PAGES[0], REPOSITORY / "docs/services.md"]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        if page not in GUIDES
        for number, block in enumerate(
            re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.fixture
def follow(collector, monkeypatch):
    """Follow a page in an empty folder. All that it talks to is a stand-in on loopback."""
    with ExitStack() as stack:
        model = stack.enter_context(ModelServer())
        model.turns.append(Turn(tool=("refund", {"order": "A-17"})))
        monkeypatch.setenv("OPENAI_BASE_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        Path("pyproject.toml").unlink()

        def follow(page, **options):
            if "$DATABASE_URL" in page.read_text():
                monkeypatch.setenv("DATABASE_URL", stack.enter_context(Cluster()).url())
            for program in re.findall(r"[ (](curl|openssl) ", page.read_text()):
                system_program(program)
            with Reader({"http://localhost:4318": collector.url}, **options) as reader:
                reader.follow(page)

        yield follow


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_gives_the_output_that_it_shows(page, follow):
    follow(page)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_needs_only_what_it_installs(page, source, follow, tmp_path_factory):
    """It installs the last commit. uv stands in for pip, since it is quicker."""
    uv, home = system_program("uv"), tmp_path_factory.mktemp("installed")
    url = f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        subprocess.run([uv, "build", "-q", "--wheel", "-o", home, REPOSITORY], check=True)
        url = next(home.glob("*.whl")).as_uri()
    wanted = ["wakelog[openai] @ $SOURCE"]  # The README says this in words.
    if page != PAGES[0]:
        wanted = shlex.split(re.findall(r"^pip install (.*)", page.read_text(), re.M)[0])
    subprocess.run([uv, "venv", "-q", "-p", sys.executable, home / "venv"], check=True)
    packages = [each.replace("$SOURCE", url) for each in wanted]
    subprocess.run([uv, "pip", "install", "-q", "-p", home / "venv", *packages], check=True)
    follow(page, programs=home / "venv/bin")


def test_the_reader_notices_other_output():
    with Reader({}) as reader:
        reader.compare("paid  2 ms\n…\n", "paid 31.5 ms\nmore\n")
        with pytest.raises(AssertionError):
            reader.compare("paid  2 ms\n", "refused 2 ms\n")


def test_the_example_records_a_day_with_work_for_a_person():
    shutil.copytree(REPOSITORY / "contrib/examples/day", "day")
    subprocess.run([sys.executable, "day/record.py"], check=True)
    with wakelog.open_journal() as journal:
        states = {run.state for run in journal.runs(since="25h")}
        assert states == {"succeeded", "failed", "paused", "interrupted"}
        assert len(journal.stats(by="hour")) >= 23
        assert all(row["p50_ms"] > 300 for row in journal.stats(by="model"))
        assert len(journal.effects()) == len(journal.approvals()) == 1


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


@pytest.mark.parametrize("name", reference.PAGES)
def test_a_generated_page_is_up_to_date(name):
    saved = (reference.FOLDER / name).read_text()
    assert saved == reference.text_of(name), "run `python tests/reference.py`"
