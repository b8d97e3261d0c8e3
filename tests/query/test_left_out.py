"""Each way to ask says that it has not searched the archives."""

from starlette.testclient import TestClient

import wakelog
from support import cli
from wakelog_plugins.server.app import application
from wakelog_plugins.server.guard import Access

NOTE = "archived runs are left out"


def test_answers_say_that_archives_are_left_out(pipeline, project, caplog):
    with pipeline.run(tenant="acme"):
        pass
    assert NOTE not in cli("runs").stderr
    cli("trace", "archive", "--destination", "old.sqlite", "--apply")
    with pipeline.run(tenant="acme") as later:
        pass
    for command in ("runs", "runs --limit 1", "stats", "export", "export --format calls", "audit"):
        assert cli(*command.split(), "--tenant", "acme").stderr.count(NOTE) == 1, command
    assert NOTE not in cli("runs", "--since", "2999-01-01").stderr
    assert NOTE not in cli("runs", "--run", later.id).stderr

    caplog.clear()
    with wakelog.open_journal() as journal:
        assert journal.archives_left_out() == [project / "old.sqlite"]
        journal.runs(), journal.stats()
    assert caplog.text.count(NOTE) == 1

    app = application(pipeline, Access("secret", None, set(), []))
    client = TestClient(app, "http://localhost", headers={"authorization": "Bearer secret"})
    for path in ("/runs", "/stats", "/overview"):
        assert client.get(path).json()["archives_left_out"] == 1
        assert "archives_left_out" not in client.get(f"{path}?since=2999-01-01").json()
