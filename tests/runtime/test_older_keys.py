"""Effects that are known under another id: without a tenant, in an old spelling, or by a digest."""

import hmac
import json
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import pytest

import wakelog
from support import cli, stored_text
from wakelog.journal import effects, entries
from wakelog.runtime import old_spellings

EMAIL = "anne.martin@example.org"
at = datetime.fromisoformat


def paying(body=lambda key: "paid", **options):
    return wakelog.tool(body, name="pay", idempotency_key=lambda key: key, **options)


def outcome(key, tool=None, **terms):
    try:
        with wakelog.run(**terms):
            return (tool or paying())(key)
    except Exception as error:
        return getattr(error, "code", type(error).__name__)


def times_out(key):
    raise TimeoutError


def recorded_by_first_release(pipeline, spelling, tenant=None):
    text = json.dumps(["pay", tenant, spelling], separators=",:").encode()
    digest = hmac.digest(pipeline.recorder.journal_keys().effect_key, text, "sha256").hex()
    entry = b'{"state":"applied","tool_ref":"tool:pay","run_id":"run-1","since":1}'
    entries.swap(pipeline.store, f"effect:sha256:{digest}", None, entry)
    if tenant:
        entries.swap(pipeline.store, "tenanted:tool:pay", None, b"1")


@pytest.mark.parametrize("first", [paying(), paying(times_out)])
def test_an_operator_says_for_each_tenant_whether_a_tenantless_effect_was_its_own(first, pipeline):
    outcome("O-1", first)
    (tenantless,) = dict(effects.listed(pipeline.store))
    for tenant, finding in (("acme", "--applied"), ("globex", "--not-applied")):
        assert [outcome("O-1", tenant=tenant) for _ in range(2)] == ["UnverifiedRetry"] * 2
        (own,) = dict(effects.in_doubt(pipeline.store)).keys() - {tenantless}
        cli("effects", "resolve", own, finding)
    assert outcome("O-1", tenant="acme") == "AlreadyApplied"
    assert outcome("O-1", tenant="globex") == outcome("O-2", tenant="acme") == "paid"


def test_verify_decides_for_a_tenant_once_a_tenantless_effect_has_settled():
    outcome("O-1")
    lazy = {"verify_first": False, "settle": 0}
    assert outcome("O-1", paying(verify=lambda key: "found", **lazy), tenant="a") == "found"
    assert outcome("O-1", paying(verify=lambda key: None), tenant="b") == "UnverifiedRetry"
    assert outcome("O-1", paying(verify=lambda key: None, **lazy), tenant="b") == "paid"


def test_a_tenant_waits_for_a_tenantless_attempt_and_is_free_if_that_did_nothing():
    def declined(key):
        raise wakelog.NotApplied(outcome(key, tenant="acme"))

    with pytest.raises(wakelog.NotApplied, match="EffectInFlight"):
        paying(declined)("O-1")
    assert outcome("O-1", tenant="acme") == "paid"


@pytest.mark.parametrize("tenant", [None, "acme"])
@pytest.mark.parametrize(
    ("then", "now", "expected"),
    [
        ("10.50", Decimal("10.5"), "AlreadyApplied"),
        ("10.5000", 10.5, "AlreadyApplied"),
        ("17.00", 17, "AlreadyApplied"),
        ("17", "17", "AlreadyApplied"),
        ("1E+2", 100, "AlreadyApplied"),
        ("2026-01-01T17:45:00+05:45", at("2026-01-01T13:00+01:00"), "AlreadyApplied"),
        (
            ["17", "None", "9.90", "2026-01-01T04:00:00-08:00"],
            ("17", None, Decimal("9.9"), at("2026-01-01T12:00Z")),
            "AlreadyApplied",
        ),
        (["1", "2", "3", "4", "5.0"], (1, 2, 3, 4, 5), "AlreadyApplied"),
        ("1.10", "1.1", "UnverifiedRetry"),  # That was a number, or else another text.
        ("1.1", "1.10", "paid"),
        ("10.51", 10.5, "paid"),
    ],
)
def test_an_old_effect_is_found_in_another_spelling(pipeline, tenant, then, now, expected):
    recorded_by_first_release(pipeline, then, tenant)
    assert outcome(now, tenant=tenant) == expected


def test_an_old_tenantless_effect_in_another_spelling_is_in_doubt_for_a_tenant(pipeline):
    recorded_by_first_release(pipeline, "10.50")
    assert outcome(10.5, tenant="acme") == "UnverifiedRetry"


def test_a_journal_that_is_moved_in_brings_its_old_effects(pipeline):
    assert outcome(1, tenant="acme") == "paid"
    with wakelog.Pipeline(store="old.sqlite") as old:
        recorded_by_first_release(old, "10.50", "acme")
    cli("import", "old.sqlite")
    assert outcome(10.5, tenant="acme") == "AlreadyApplied"


def test_a_new_journal_tries_no_old_spelling(monkeypatch):
    monkeypatch.delattr(old_spellings, "of_equal_keys")
    assert [outcome(key) for key in (1, 2, 1)] == ["paid", "paid", "AlreadyApplied"]


def failed_run(tenant):
    with suppress(KeyError), wakelog.run(tenant=tenant) as run:
        paying()("O-1")
        raise KeyError
    return run


def test_a_hidden_tenant_is_inherited_and_handed_off_without_its_name(pipeline):
    with wakelog.run(resume=failed_run(EMAIL).id):
        assert [outcome("O-1"), outcome("O-2")] == ["AlreadyApplied", "paid"]
        handoff = wakelog.handoff()
    assert outcome("O-1", handoff=handoff) == outcome("O-2", tenant=EMAIL) == "AlreadyApplied"
    assert outcome("O-2", tenant=f"other.{EMAIL}") == "paid"
    assert outcome("O-1", handoff=handoff, store="another.sqlite") == "TenantUnknown"
    assert len(pipeline.journal.run_ids(tenant=EMAIL)) == 3
    assert EMAIL not in stored_text() + str(handoff)


def test_a_tool_whose_old_effects_rest_on_the_tenants_name_asks_for_that(pipeline):
    recorded_by_first_release(pipeline, "O-0", EMAIL)
    run = failed_run(EMAIL)
    assert outcome("O-0", resume=run.id) == "TenantUnknown"
    assert outcome("O-0", resume=run.id, tenant=EMAIL) == "AlreadyApplied"
