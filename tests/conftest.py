import os
import signal
import sys

import click
import hypothesis
import pytest

import wakelog
from collecting import Collector
from support import NO_SAMPLES, WatchedStore

# A background job inherits an ignored Ctrl-C, and would hand that down to the tested programs.
signal.signal(signal.SIGINT, signal.default_int_handler)

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test works in an empty project of its own, and so with a journal of its own."""
    for name in [name for name in os.environ if name.startswith(("WAKELOG_", "OTEL_"))]:
        monkeypatch.delenv(name)
    (tmp_path / "pyproject.toml").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(click, "get_app_dir", lambda name: str(tmp_path / "configuration" / name))
    monkeypatch.setattr(sys, "path", sys.path[:])
    return tmp_path


@pytest.fixture
def journal_path(project):
    return project / ".wakelog/traces.sqlite"


@pytest.fixture
def pipeline():
    with wakelog.Pipeline() as pipeline:
        yield pipeline


@pytest.fixture
def store():
    return WatchedStore()


@pytest.fixture
def collector(monkeypatch):
    with Collector() as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        yield collector


def pytest_sessionfinish(session):
    """In CI a skip is a failure, unless the test needs samples, which no clone can install."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skips = reporter.stats.get("skipped", []) if reporter and os.environ.get("CI") else []
    if any(NO_SAMPLES not in str(skip.longrepr) for skip in skips):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
