"""A secret argument leaves nothing to guess at, and who decided stays readable."""

import json
from contextlib import suppress
from pathlib import Path

import pytest

import wakelog
from support import cli, payloads_of, stored_text
from wakelog.journal import effects, entries


@pytest.mark.parametrize("capture", [False, True])
@pytest.mark.parametrize("name", ["pin", "card_pin", "pinNumber", "cvv", "otp", "api_key", "token"])
def test_a_secret_parameter_has_no_pseudonym_anywhere(name, capture):
    check = wakelog.tool(lambda **given: True, name="check", capture=capture)
    with wakelog.run() as run:
        wakelog.checkpoint("c", selected={name: "4821"})
        for pin in ("4821", "4821", "9999"):
            check(**{name: pin, "account": "A-1"})
    starts = payloads_of(run, "call_started")
    assert [each["pseudonym"] for each in starts[0]["parameters"]] == [
        None,
        run.pipeline.pseudonym(run.id, "A-1"),
    ]
    assert run.pipeline.pseudonym(run.id, "4821") not in cli("export", run.id).stdout
    assert [each.get("repeated_from_step") for each in starts] == [None, 0, None]


@pytest.mark.parametrize(("name", "value"), [("pin", 4821), ("dbPassword", "swordfish")])
def test_a_secret_in_metadata_leaves_nothing_to_guess_at(name, value):
    metadata = {name: value, "contact": "ann@example.org"}
    with wakelog.run(metadata=metadata) as run, wakelog.run("inner", metadata=metadata):
        pass
    for start in (*payloads_of(run, "run_started"), *payloads_of(run, "call_started")):
        assert start["metadata"][name] == "[redacted:secret]"
        assert len(start["metadata_digests"]) == 1
    assert run.pipeline.journal.run_ids(where={name: value}) == []
    assert run.pipeline.journal.run_ids(where={"contact": "ann@example.org"}) == [run.id]


def test_a_pin_inside_a_value_has_no_pseudonym():
    with wakelog.run() as run:
        wakelog.step(lambda: [{"card": {"cvv": "482"}}, "pin=4821"], capture=True)()
    assert payloads_of(run, "call_completed")[0]["result"] == [
        {"card": {"cvv": "[redacted:secret]"}},
        "pin=[redacted:secret]",
    ]


def test_the_guard_keeps_no_digest_of_a_secret():
    pay = wakelog.tool(lambda order, pin: 1, name="pay", idempotency_key=lambda order: order)
    with wakelog.run() as run:
        pay("A-1", "4821")
        with pytest.raises(wakelog.AlreadyApplied):
            pay("A-1", "9999")
    ((_, text),) = run.pipeline.store.entries(entries.EFFECT)
    assert len(set(effects.decode(text).arguments.values()) - {"*"}) == 1


def test_a_name_that_is_exempt_keeps_its_pseudonym():
    with wakelog.run(plugins={"default": {"exempt": ["arguments.token"]}}) as run:
        wakelog.tool(lambda token: None)("word")
    (parameter,) = payloads_of(run, "call_started")[0]["parameters"]
    assert parameter["pseudonym"] == run.pipeline.pseudonym(run.id, "word")


def test_the_test_kit_says_that_it_cannot_match_a_secret(recorded):
    wakelog.tool(lambda pin: None, name="check")("4821")
    with pytest.raises(AssertionError, match="'pin' is a secret's name"):
        recorded.assert_called("check", arguments={"pin": "4821"})


@pytest.mark.parametrize("decorate", [wakelog.tool, wakelog.step, wakelog.agent])
@pytest.mark.parametrize(
    ("given", "result", "expected"),
    [
        ({"password": "swordfish"}, "no: swordfish!", "no: <>!"),
        ({"pin": 4821}, [4821, "4821 of 148210", 17], ["<>", "<> of 148210", 17]),
        ({"password": "a b&cd"}, {"a b&cd": "/in/a%20b%26cd"}, {"<>": "/in/<>"}),
        ({"headers": {"Authorization": "Bearer plainword"}}, "saw plainword", "saw <>"),
        ({"password": "swordfish"}, "x " * 50_000 + "swordfish", "x " * 50_000 + "<>"),
        ({"password": "admin", "note": "swordfish"}, "admin swordfish", "admin swordfish"),
    ],
    ids=["text", "number", "escaped", "nested", "large", "harmless"],
)
def test_a_result_does_not_repeat_a_secret_argument(decorate, given, result, expected):
    with wakelog.run(store="memory") as run:
        assert decorate(lambda **_: result, capture=True)(**given) is result
    recorded = json.dumps(payloads_of(run, "call_completed")[0]["result"])
    assert json.loads(recorded.replace("[redacted:secret]", "<>")) == expected


def test_one_value_does_not_repeat_its_own_secret():
    value = {"arguments": {"password": "email"}, "result": "bad email for jo@example.com"}
    result = json.loads(cli("redact", input=json.dumps(value)).stdout)["result"]
    assert result.startswith("bad [redacted:secret] for [redacted:email:ps_")


WHO = ["jo@corp.example", "Jo Doe <jo@corp.example>", "kX9fQ2mZr7LpA4vT8bNc1YwE5sHd"]
EMAILS = "policies = ['rules']\nplugins.rules.rule = [{pattern = '\\w+@corp', action = 'mask'}]"


@pytest.mark.parametrize("who", WHO)
@pytest.mark.parametrize("command", ["approve", "reject"])
def test_who_decided_is_kept_through_audit_and_import(command, who):
    Path("pyproject.toml").write_text(f"[tool.wakelog]\n{EMAILS}")
    with suppress(wakelog.Paused), wakelog.run() as run:
        wakelog.approval("refund")
    cli(command, run.id, "--by", who)
    with suppress(wakelog.Rejected), wakelog.run(resume=run.id) as run:
        wakelog.approval("refund")
    assert [each["decided_by"] for each in payloads_of(run, "human_approval_decided")] == [who]
    cli("audit", "--trace", run.id)
    with wakelog.Pipeline(store="other.sqlite") as other:
        for number in (0, 1):
            cli("export", run.id, "--segment", str(number), "--out", "t.json")
            assert other.import_trace("t.json").scrubbed_count == 0


def test_who_resolved_is_kept_but_a_credential_is_not():
    fails = wakelog.tool(lambda key: 1 / 0, name="pay", idempotency_key=lambda key: key)
    for key, who in enumerate(["jo@corp.example", "jo password=swordfish"], 1):
        with suppress(ZeroDivisionError):
            fails(key)
        (effect,) = json.loads(cli("effects", "--json").stdout)
        cli("effects", "resolve", effect["effect_id"], "--applied", "--by", who)
    assert '"decided_by": "jo@corp.example"' in stored_text()
    assert '"decided_by": "jo password=[redacted:secret]"' in stored_text()


@pytest.mark.parametrize(
    "label", ["s-1", "acme", "42", "user_8842", "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c",
              "5f7c8ec7c33c6c004bbafe82", "auth0|5f7c8ec7c33c6c004bbafe82", "cus_NffrFeUfNV2Hib",
              "thread_abc123XyZ456def789Ghi012", "01ARZ3NDEKTSV4RRFFQ69G5FAV", "a1b2c3d4e5f6",
              "V1StGXR8_Z5jdHi6B-myT", "kX9fQ2mZr7LpA4vT8bNc1YwE5sHd", "cjld2cjxh0000qzrmn831i7rn",
              "C024BE91L:1712345678.000200"]
)  # fmt: skip
def test_labels_with_ordinary_ids_stay_readable(label):
    labels = dict.fromkeys(("tenant", "user", "session"), label)
    with wakelog.run(store="memory", **labels) as run:
        pass
    assert payloads_of(run, "run_started")[0]["labels"] == labels


def test_a_run_with_labels_passes_its_audit_and_imports_unchanged():
    with wakelog.run(tenant="acme", user="jo@corp.example", session="s-1", metadata={"a": 1}):
        pass
    cli("audit", "--trace", "last")
    cli("export", "last", "--out", "t.json")
    with wakelog.Pipeline(store="other.sqlite") as other:
        assert other.import_trace("t.json").scrubbed_count == 0


def test_a_name_that_the_caller_chose_is_scrubbed_once_it_is_a_secret(monkeypatch):
    send = wakelog.tool(lambda **fields: None, name="send")
    with wakelog.run() as run:
        send(marmaladetoast=1)
        monkeypatch.setenv("SHOP_PASSWORD", "marmaladetoast")
        send(marmaladetoast=2)
    before, after = (each["parameters"][0]["name"] for each in payloads_of(run, "call_started"))
    assert before == "marmaladetoast"
    assert after.startswith("[redacted:")
