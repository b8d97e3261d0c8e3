"""The configuration file, and the results that the proxy makes."""

from pathlib import Path

import pytest

import wakelog
from support import cli
from wakelog.proxy import results
from wakelog.proxy.rules import Answer, Rules

KEYED = '[tools.pay]\nkey = ["order"]\n'


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[tools.pay]\nkeys = []", r"\[tools.pay\].*`keys`"),
        ("[tool.pay]\ndeny = true", "`tool`"),
        ('[tools.pay]\nkey = "order"', "'key' is wrong"),
        ("[tools.pay]\nkey = []", "'key' is wrong"),
        ('[tools.pay]\nverify = { tool = "find", absent = "" }', "need a `key`"),
        (KEYED + "read_only = true", "cannot have a `key`"),
        (KEYED + 'verify = { tool = "find" }', "`absent`"),
        (KEYED + 'verify = { tool = "find", absent = { is_error = true } }', "give its `text`"),
        (KEYED + 'verify = { tool = "find", absent = { pattern = "(" } }', "regular expression"),
        ('[tools."*"]\nkey = ["order"]', "that is named"),
        ("budget.tool_call = 3", "not `tool_call`"),
        ("budget.tool_calls = -1", "tool_calls"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(text, problem):
    Path("mcp.toml").write_text(text)
    with pytest.raises(wakelog.SettingsError, match=f"mcp.toml: .*{problem}"):
        Rules.read(Path("mcp.toml"))


def said(text, **more):
    return {"result": {"content": [{"type": "text", "text": text}], **more}}


@pytest.mark.parametrize(
    ("answer", "matching", "other"),
    [
        (Answer(text="none"), said(" none\n"), said("none yet")),
        (
            Answer(text=""),
            {"result": {"content": []}},
            {"result": {"content": [{"type": "image"}]}},
        ),
        (Answer(text=""), said(""), {"error": {"code": 1}}),
        (Answer(text="non\xa0trouve\u0301"), said("non trouvé"), said("non trouve")),
        (Answer(pattern="non trouvé.*"), said("non\xa0trouve\u0301 A1"), said("trouvé")),
        (Answer(json={"is": "né"}), said('{"is": "ne\u0301"}'), said('{"is": "ne"}')),
        (Answer(pattern="no A.*"), said("no A1\nsorry"), said("there is no A1")),
        (Answer(json={"paid": False}), said('{"paid": false, "id": 1}'), said('{"paid": 0}')),
        (Answer(json={"all": []}), said("", structuredContent={"all": []}), said('{"all": [1]}')),
        (Answer(text="gone", is_error=True), {"error": {"message": "gone"}}, said("gone")),
    ],
)
def test_an_answer_matches_only_what_it_declares(answer, matching, other):
    assert (answer.matches(matching), answer.matches(other)) == (True, False)


def test_a_look_up_of_another_shape_than_the_tools_is_given_as_an_error():
    found = said("receipt", structuredContent={"id": 1})["result"]
    assert results.read_back(found, {"required": ["id"]})["structuredContent"] == {"id": 1}
    for schema in ({"required": ["cents"]}, {"$ref": "urn:unknown"}):
        result = results.read_back(found, schema)
        assert result["isError"]
        assert result["content"][0]["text"].startswith("AlreadyApplied")


def test_the_model_is_not_told_where_the_journal_lies():
    result = results.refusal(wakelog.StorageError("cannot write /srv/journal"))
    assert "/srv" not in result["content"][0]["text"]


def test_an_emptied_file_of_rules_is_reported():
    Path("mcp.toml").touch()
    assert "has no rule" in cli("mcp", "--config", "mcp.toml", "--", "true", input="").stderr
