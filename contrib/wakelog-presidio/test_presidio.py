import os
from typing import ClassVar

import pytest

import wakelog
from wakelog.testing import PolicyContract

MODEL = os.environ.get("SPACY_MODEL", "en_core_web_sm")


class TestPresidio(PolicyContract):
    plugin = "presidio"
    settings: ClassVar = {"model": MODEL}
    leaks: ClassVar = [
        ({"result": "Please send the refund to Charles Darwin today."}, "Darwin"),
        ({"arguments": {"notes": ["The parcel goes to 10 Downing Street."]}}, "Downing"),
        ({"arguments": {"note": "The customer moved to Lisbon."}}, "Lisbon"),
    ]
    harmless: ClassVar = [{"result": "The payment was released."}, {"result": 1650}]


def test_it_runs_after_default_and_leaves_its_markers_whole(recorded):
    with wakelog.run(policies=["presidio"], plugins={"presidio": {"model": MODEL}}):
        wakelog.tool(lambda: "Write to Charles Darwin at cd@example.org", capture=True)()
    recorded.assert_no_leak("Darwin", "cd@example")
    result = recorded.calls()[0].end["payload"]["result"]
    assert "[redacted:person:ps_" in result
    assert "[redacted:email:ps_" in result


def test_a_missing_model_stops_start_up():
    with pytest.raises(wakelog.PluginError, match="no_such_model"):
        wakelog.Pipeline(policies=["presidio"], plugins={"presidio": {"model": "no_such_model"}})
