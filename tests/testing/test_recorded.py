import pytest

import wakelog

check = wakelog.tool(lambda order: None, name="check")
pay = wakelog.tool(lambda order, note=None: None, name="pay", capture=["note"])


def test_each_assertion_holds_and_can_fail(recorded, journal_path):
    with wakelog.run():
        check("o1")
        pay("o1", note="for the rent")
        pay(recorded.canary)
    recorded.assert_called("pay", times=2, after="check")
    recorded.assert_called("pay", times=1, arguments={"order": "o1"})
    recorded.assert_not_called("refund")
    recorded.assert_no_leak("for the car")
    for wrong in (
        lambda: recorded.assert_called("refund"),
        lambda: recorded.assert_called("pay", times=1),
        lambda: recorded.assert_called("check", after="pay"),
        lambda: recorded.assert_called("pay", arguments={"order": "o2"}),
        lambda: recorded.assert_not_called("pay"),
        lambda: recorded.assert_ran("pay", times=1),
        lambda: recorded.assert_no_leak("the rent"),
    ):
        with pytest.raises(AssertionError):
            wrong()
    assert not journal_path.exists()


def test_a_captured_canary_is_found_in_a_run_that_is_still_open(recorded):
    with wakelog.run():
        wakelog.step(lambda text: None, capture=True)(f"{recorded.canary} " * 500)
        with pytest.raises(AssertionError, match="canary"):
            recorded.assert_no_leak()
