"""The product as a user installs it, away from the checkout."""

import shutil
import subprocess
import sys

import pytest

from support import EXAMPLE, REPOSITORY

SOURCES = ["core", "plugins", "schemas", "pyproject.toml", "README.md", ".gitignore"]


def call(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def from_wheel(checkout):
    call(sys.executable, "-m", "build", "--no-isolation", checkout)  # By way of the sdist.
    return next((checkout / "dist").glob("*.whl"))


def from_git(checkout):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "test"]):
        call(*git, *arguments)
    return f"git+{checkout.as_uri()}"


@pytest.mark.parametrize("package", [from_wheel, from_git])
@pytest.mark.slow
def test_an_installed_wakelog_runs_the_example(package, project, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    for name in SOURCES:
        copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
        copy(REPOSITORY / name, checkout / name)
    call(sys.executable, "-m", "venv", "venv")
    call("venv/bin/pip", "install", "-q", "--no-compile", package(checkout))
    shutil.rmtree(checkout)
    call("venv/bin/wakelog", "run", shutil.copy(EXAMPLE, project))
    assert "tool bank.payment.release@2" in call("venv/bin/wakelog", "inspect", "last")
    schemas = call("venv/bin/python", "-c", "import wakelog_schemas as s; print(s.names())")
    assert "touba-trace-v1" in schemas
