import pytest

import wakelog


@wakelog.tool(name="pay", idempotency_key=lambda order: order)
def pay(order):
    raise TimeoutError


@pytest.mark.parametrize("tenant", ["acme", "ann@example-bank.com"])
def test_what_an_operator_did_belongs_to_the_tenant_whom_it_concerns(pipeline, tenant):
    with (
        pytest.raises(TimeoutError),
        pipeline.run(tenant="other"),
        pipeline.run(tenant=tenant) as run,
    ):
        pay("A-17")
    journal = pipeline.journal
    finding = pipeline.resolve(journal.effects()[0]["effect_id"], applied=True, by="Ada")
    pipeline.kill(run.id, by="Ada")
    theirs = journal.runs(tenant=tenant)
    assert [each.name for each in theirs] == ["main", "resolve-effect", "kill-run"]
    assert journal.belongs_to(finding, tenant) and not journal.belongs_to(finding, "other")
    assert "ann@" not in str(list(journal.events(finding)))
