import json
import re

import pytest

import wakelog
from support import CANARY, payloads_of


def scrubbed(value):
    with wakelog.run(store="memory") as run:
        wakelog.step(lambda: value, capture=True)()
    return payloads_of(run, "call_completed")[0]["result"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"X-Api-Key": CANARY, "n": 1}, {"X-Api-Key": "<secret>", "n": 1}),
        ({"dbPassword": {"a": CANARY}}, {"dbPassword": "<secret>"}),
        ([["Authorization", CANARY]], [["Authorization", "<secret>"]]),
        (f"use sk-proj-{CANARY}{CANARY} today", "use <api_key> today"),
        (
            f"postgresql://app:{CANARY}@db.internal/x",
            "postgresql://app:<url_password>@db.internal/x",
        ),
        (f"https://h.test/a?page=2&zz={CANARY}", "https://h.test/a?page=2&zz=<url_query>"),
        (json.dumps({"password": CANARY}), '{"password": "<secret>"}'),
        (json.dumps(json.dumps({"pwd": CANARY})), r'"{\"pwd\": \"<secret>\"}"'),
        ({"jane@example.com": "é jane@example.com"}, {"<email>": "é <email>"}),
        ("card 4111 1111 1111 1111.", "card <card>."),
        ("/home/jane/app.py", "/home/<home_path>/app.py"),
    ],
)
def test_only_the_secret_is_replaced(value, expected):
    text = re.sub(r"\[redacted:(\w+):ps_\w{16}\]", r"<\1>", json.dumps(scrubbed(value)))
    assert json.loads(text) == expected


def test_harmless_values_survive():
    value = {
        "auth_id": "a-17",
        "input_tokens": 1200,
        "idempotency_key": "pay-0001",
        "secret_name": "prod/ledger",
        "tool": "banking.payment.release@2",
        "not_a_card": "4111 1111 1111 1112",
    }
    assert scrubbed(value) == value


def test_equal_secrets_stay_equal_within_a_run_only():
    one, same, other = scrubbed(["a@example.com", "a@example.com", "b@example.com"])
    assert one == same != other
    assert scrubbed("a@example.com") != one
