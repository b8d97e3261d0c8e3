import pytest

import wakelog
from conversing import EMAIL, SECRET, all_that_is_kept, said

SECRETS = [
    ("Use ", SECRET),
    ("Write to ", EMAIL),
    ("Its card is ", "4111 1111 1111 1111"),
    ("Pay into ", "GB29 NWBK 6016 1331 9268 19"),
    ("Ring ", "+1 415 867 5309"),
    ("Then the password is ", "marmalade7X"),
    ("Open postgres://jo:", "marmalade@db.test"),
    ("鍵は", "AKIAIOSFODNN7QWERTYU"),
]


def kept_of(answers, reason):
    with wakelog.run() as run:
        for answer in answers:
            with wakelog.model_call("m", capture=True) as call:
                call.output({"role": "assistant", "content": answer, "finish_reason": reason})
    return [each.messages[0]["parts"][0]["content"] for each in said(run, "output")]


@pytest.mark.parametrize(("lead", "secret"), SECRETS)
def test_no_first_part_of_a_secret_stays_wherever_the_answer_is_cut(lead, secret):
    shortest = {"sk": 9, "GB": 12}.get(secret[:2], 7)  # A vendor's or a bank's prefix may stay.
    answers = [lead + secret[:end] for end in range(shortest + 1, len(secret) + 1)]
    for kept in kept_of(answers, "length"):
        assert kept.startswith(lead.partition("postgres")[0])
        assert secret[:shortest] not in kept


def test_plain_endings_and_whole_answers_stay():
    plain = ["On its wa", "It isn't well-kno", "Done (mostly).", "In 2027", "支払いは", "a_1b2c3 "]
    assert kept_of(plain, "length") == plain
    assert kept_of(["See order_A17b"], "stop") == ["See order_A17b"]
    assert kept_of(["See order_A17b"], "length") == ["See [redacted:cut]"]


def test_an_answer_is_cut_by_a_failure_and_its_echo_keeps_no_more():
    call = {"id": "c", "function": {"name": "f", "arguments": '{"note": "' + SECRET[:14]}}
    answer = {"role": "assistant", "content": f"Use {SECRET[:14]}", "tool_calls": [call]}
    with wakelog.run() as run:
        with pytest.raises(TimeoutError), wakelog.model_call("m", capture=True) as first:
            first.output(answer)
            raise TimeoutError
        with wakelog.model_call("m", capture=True) as second:
            second.input([answer, "Go on."])
    assert said(run, "input")[1].messages[0]["parts"][0]["content"] == "Use [redacted:cut]"
    assert SECRET[:12] not in all_that_is_kept()
