import json
import re
import tomllib
from pathlib import Path
from unicodedata import normalize

import pytest
from hypothesis import given, strategies as st

import wakelog
from support import CANARY, cli, cli_error, payloads_of
from wakelog_plugins.policies.default import DefaultPolicy
from wakelog_plugins.policies.rules import RulesPolicy

RULES = r"""
[tool.wakelog]
policies = ["rules"]

[[tool.wakelog.plugins.rules.rule]]
path = "arguments.customer.tier"
action = "keep"

[[tool.wakelog.plugins.rules.rule]]
key = "*name"
action = "mask"
name = "person"

[[tool.wakelog.plugins.rules.rule]]
path = "**.notes"
action = "drop"

[[tool.wakelog.plugins.rules.rule]]
pattern = 'ORD-\d+'
action = "pseudonymise"
name = "order"
"""
VALUE = {"customer": {"tier": 1, "petName": "Jo", "notes": "x"}, "text": "see ORD-17", "cents": 5}


def recorded(value, **settings):
    with wakelog.Pipeline(**settings) as pipeline, pipeline.run() as run:
        wakelog.tool(lambda **_: None, capture=True)(**value)
    text = json.dumps(payloads_of(run, "call_started")[0])
    return json.loads(re.sub(r"\[redacted:(\w+)(:ps_\w+)?\]", r"<\1>", text)), run


def test_rules_by_path_key_and_pattern_in_a_file_as_an_editor_saves_it():
    Path("pyproject.toml").write_text(RULES, "utf-8-sig", newline="\r\n")
    payload, run = recorded(VALUE)
    expected = {"customer": {"tier": 1, "petName": "<person>"}, "text": "see <order>", "cents": 5}
    assert payload["arguments"] == expected
    assert [each["name"] for each in payload["parameters"]] == list(VALUE)
    (start,) = payloads_of(run, "run_started")
    assert (start["policies"], len(start["policy_versions"])) == (["default", "rules"], 2)
    cli("audit", "--trace", run.id)


@pytest.mark.parametrize(("written", "given"), [("NFC", "NFD"), ("NFD", "NFC")])
@pytest.mark.parametrize(
    "rule", [{"path": "arguments.café "}, {"key": "Café"}, {"pattern": r"José+ [A-Zé]\w+"}]
)
def test_a_rule_holds_however_its_accents_are_encoded(rule, written, given):
    rule = {name: normalize(written, text) for name, text in rule.items()} | {"action": "mask"}
    key, text = normalize(given, "café"), normalize(given, "José Lima")
    payload, _ = recorded({key: text}, policies=["rules"], plugins={"rules": {"rule": [rule]}})
    assert payload["arguments"] == {key: "<rule_1>"}


def test_an_allow_list_keeps_only_what_it_names():
    rules = {"unlisted": "mask", "rule": [{"key": "cents", "action": "keep"}]}
    payload, _ = recorded(VALUE, policies=["rules"], plugins={"rules": rules})
    assert payload["arguments"] == {"customer": "<unlisted>", "text": "<unlisted>", "cents": 5}


def test_a_pin_outranks_every_other_setting(monkeypatch):
    Path("pin.toml").write_text(RULES.replace("[tool.wakelog]", "").replace("tool.wakelog.", ""))
    monkeypatch.setenv("WAKELOG_POLICY", "pin.toml")
    widening = {
        "default": {"exempt": ["**"]},
        "rules": {"rule": [{"path": "**", "action": "keep"}]},
    }
    payload, run = recorded(VALUE | {"password": CANARY}, policies=[], plugins=widening)
    assert not re.search(f"ORD-17|Jo|{CANARY}", str(payload))
    assert payloads_of(run, "run_started")[0]["pinned_digest"].startswith("sha256:")
    cli("audit", "--trace", run.id)
    cli("export", run.id, "--out", "trace.json")
    assert wakelog.Pipeline(store="memory").import_trace("trace.json").scrubbed_count == 0
    for spoil in (lambda path: path.write_text(""), Path.unlink):
        spoil(Path("pin.toml"))
        with pytest.raises(wakelog.SettingsError, match="WAKELOG_POLICY"):
            wakelog.Pipeline()


def test_an_exemption_holds_for_its_path_alone():
    value = {"support": "help@example.org", "user": "jo@example.org"}
    payload, _ = recorded(value, plugins={"default": {"exempt": ["arguments.support"]}})
    assert payload["arguments"] == value | {"user": "<email>"}


def test_redact_goes_line_for_line_and_explains_without_the_value():
    Path("pyproject.toml").write_text(RULES)
    lines = f'\ufeff{json.dumps({"a": {"password": CANARY, "notes": "x"}})}\r\n\n"ORD-17"\n7'
    first, blank, text, number = cli("redact", input=lines).stdout.splitlines()
    assert (CANARY in first, blank, "ORD" in text, number) == (False, "", False, "7")
    explained = cli("redact", "--explain", input=lines).stdout
    assert all(word in explained for word in ("a.password", "secret", "a.notes", "order"))
    assert not re.search(f"ORD-17|{CANARY}", explained)
    assert "line 2" in (error := cli_error("redact", input=f"1\n{{{CANARY}"))
    assert CANARY not in error
    assert "line 2" in cli_error("redact", input='1\r{"n": NaN}')


@pytest.mark.parametrize(
    ("rule", "problem"),
    [
        ({"action": "mask"}, "exactly one of"),
        ({"action": "hide", "key": "a"}, "one of drop, keep, mask, pseudonymise"),
        ({"action": "mask", "keys": "a"}, "unknown field `keys`"),
        ({"action": "mask", "pattern": f"(?<={CANARY})x"}, "no look-around"),
        ({"action": "mask", "pattern": f"{CANARY}-("}, "missing \\)$"),
        ({"action": "mask", "pattern": "a*"}, "matches the empty text"),
        ({"action": "mask", "pattern": f"\b{CANARY}"}, "single quotes"),
        ({"action": "mask", "path": "argument.salary"}, "start it with arguments"),
        ({"action": "mask", "path": "result.rows[*].comment"}, "between dots"),
    ],
)
def test_a_wrong_rule_stops_start_up(rule, problem):
    with pytest.raises(wakelog.PluginError, match=problem) as caught:
        wakelog.Pipeline(policies=["rules"], plugins={"rules": {"rule": [rule]}})
    assert CANARY not in str(caught.value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (r"a\nORD-17 /ORD%2D18/", r"a\n<order> /<order>/"),
        ('{"pet_name": "Jo", "n": 1}', '{"pet_name": "<person>", "n": 1}'),
        ('{"n":  1}', '{"n":  1}'),
        ([["X-Pet-Name", "Jo"]], [["X-Pet-Name", "<person>"]]),
        ({"header": "X-Name", "value": "Jo"}, {"header": "X-Name", "value": "<person>"}),
    ],
)
def test_rules_look_through_escapes_into_json_and_at_pairs(value, expected):
    Path("pyproject.toml").write_text(RULES)
    assert recorded({"text": value})[0]["arguments"]["text"] == expected


def name_orders(pipeline):
    with pipeline.run("ship ORD-1") as run, wakelog.run("pack ORD-2"):
        wakelog.checkpoint("ORD-3")
        wakelog.decide("send ORD-4")
        wakelog.postcondition("ORD-5 left", {"gone": True})
        wakelog.tool(lambda: None, name="label.ORD-6")()
    return run


def test_patterns_reach_names_in_recording_import_and_audit():
    with wakelog.Pipeline(store="before.sqlite") as pipeline:
        cli("export", name_orders(pipeline).id, "--store", "before.sqlite", "--out", "before.json")
    Path("pyproject.toml").write_text(RULES)
    assert "target_ref" in cli("audit", "--trace", "before.json", status=1).stdout
    with wakelog.Pipeline() as pipeline:
        for run_id in (name_orders(pipeline).id, pipeline.import_trace("before.json").run_id):
            text = cli("export", run_id).stdout
            assert "ORD-" not in text
            assert '"tool:label.[redacted:order]"' in text
            cli("audit", "--trace", run_id)


def test_the_projects_rules_stay_on_beside_other_policies_and_tables(monkeypatch):
    Path("pyproject.toml").write_text(RULES)
    monkeypatch.setenv("WAKELOG_POLICIES", "default")
    payload, _ = recorded(VALUE, policies=[], plugins={"sqlite": {"busy_timeout_seconds": 1}})
    assert payload["arguments"]["text"] == "see <order>"


def test_rules_that_nothing_turns_on_are_an_error():
    Path("pyproject.toml").write_text(RULES.replace('policies = ["rules"]', ""))
    with pytest.raises(wakelog.SettingsError, match="'rules' has settings, but is not in"):
        wakelog.Pipeline()


def test_the_audit_applies_pinned_policies(monkeypatch):
    _, run = recorded(VALUE)
    Path("pin.toml").write_text(RULES.replace("[tool.wakelog]", "").replace("tool.wakelog.", ""))
    monkeypatch.setenv("WAKELOG_POLICY", "pin.toml")
    assert "the rule order" in cli("audit", "--trace", run.id, status=1).stdout


PIECES = (
    r"""ORD-17 ORD%2D17 %25 \ \n \u00e9 &amp; { } [ ] " ' : , + = ( ) | name pwd values é 电话"""
)
TEXTS = st.lists(st.sampled_from([*PIECES.split(), " ", "\n", "\u00a0", "\ud800", "4111"])).map(
    "".join
)
VALUES = st.recursive(
    TEXTS | st.integers(),
    lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner) | inner.map(json.dumps),
    max_leaves=8,
)


@given(VALUES)
def test_any_value_is_scrubbed_once_and_for_all(value):
    rules = RulesPolicy(**tomllib.loads(RULES)["tool"]["wakelog"]["plugins"]["rules"])
    for policy in (DefaultPolicy(), rules):
        once = policy.wakelog_redact([{"result": value}], lambda _: "ps_" + "0" * 16)
        text = json.dumps(once)
        assert json.dumps(policy.wakelog_redact(once, lambda _: "ps_" + "1" * 16)) == text
    assert not re.search("ORD(-|%2D)17", text)


@pytest.mark.parametrize(
    "key", ["filters", "policies", "policy_versions", "pinned_digest", "pseudonym_check", "otel"]
)
def test_a_key_that_describes_a_run_is_user_data_in_any_other_imported_event(key):
    _, run = recorded({})
    trace = json.loads(cli("export", run.id).stdout)
    trace["events"][1]["payload"][key] = {"petName": "Jo Bloggs"}
    Path("trace.json").write_text(json.dumps(trace))
    Path("pyproject.toml").write_text(RULES)
    with wakelog.Pipeline(store="other.sqlite") as pipeline:
        pipeline.import_trace("trace.json")
    exported = cli("export", run.id, "--store", "other.sqlite").stdout
    assert ("Jo Bloggs" in exported, "petName" in exported) == (False, True)
