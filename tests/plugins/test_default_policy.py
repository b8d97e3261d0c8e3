import json
import re
import subprocess
import sys
from functools import partial

import pytest

import corpora
import wakelog
from support import CANARY, cli, payloads_of, shared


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
        ("4111\u00a01111\u00a01111\u00a01111", "<card>"),
        ("de89 3704 0044 0532 0130 00", "<iban>"),
        ({"iban": "DE89370400440532013000"}, {"iban": "<iban>"}),
        ({"card_number": 4111111111111111}, {"card_number": "<card>"}),
        ("iban=DE89370400440532013000 ssn=123-45-6789", "iban=<iban> ssn=<national_id>"),
        ("иван@пример.рф", "<email>"),
        ("电话13812345678", "电话<personal_number>"),
        ("Das Passwort für Jana lautet Sommer2026x.", "Das Passwort für Jana lautet <secret>."),
        ('user,password,n\njo,"a,b",1', 'user,password,n\njo,"<secret>",1'),
        ("| user | pwd |\n|---|:--|\n| jo | x |", "| user | pwd |\n|---|:--|\n| jo | <secret> |"),
        ("t (a, pwd) VALUES (1, 'x'), (2, ?)", "t (a, pwd) VALUES (1, '<secret>'), (2, ?)"),
        ([["user", "pwd"], ["jo", "x"]], [["user", "pwd"], ["jo", "<secret>"]]),
        ({"columns": ["pwd"], "rows": [["x"]]}, {"columns": ["pwd"], "rows": [["<secret>"]]}),
        ("cmd=redis-cli+-a+hunter+ping", "cmd=redis-cli+-a+<password>+ping"),
        ({"password_md5": "5f4dcc3b5aa765d61d8327deb882cf99"}, {"password_md5": "<secret>"}),
        ("DB_PASSWORD=correct.horse.monkey", "DB_PASSWORD=<secret>"),
        ("db.password=password", "db.password=<secret>"),
        ("a,pwd\n1,x,extra\n2,y", "a,pwd\n1,<secret>,extra\n2,<secret>"),
        ("user, password\nbob, x", "user, password\nbob, <secret>"),
        ([["user", "api_key"], ["jo", "x"]], [["user", "api_key"], ["jo", "<secret>"]]),
        ("/home/jane/app.py", "/home/<home_path>/app.py"),
        ("From: Maria Okafor <m@x.org>", "From: <person_name> <<email>>"),
        (
            'To: "Li, Jo" <j@x.org>, Éva Kis <e@x.org>',
            "To: <person_name> <<email>>, <person_name> <<email>>",
        ),
        ("Please write to Support <s@x.org>", "Please write to Support <<email>>"),
        ({"requester": {"name": "Jo Li"}}, {"requester": {"name": "<person_name>"}}),
        ({"object": "customer", "name": "Jo Li"}, {"object": "customer", "name": "<person_name>"}),
        (
            {"dob": {"day": 7, "year": 1984}},
            {"dob": dict.fromkeys(["day", "year"], "<personal_number>")},
        ),
        (f"https://a.test/reset/{'9f8a7c6d' * 4}", "https://a.test/reset/<secret>"),
        (
            f"https://a.test/password-reset/MQ/{'9f8a7c6d' * 4}/",
            "https://a.test/password-reset/MQ/<secret>/",
        ),
    ],
)
def test_only_the_secret_is_replaced(value, expected):
    text = re.sub(r"\[redacted:(\w+):ps_\w{16}\]", r"<\1>", json.dumps(scrubbed(value)))
    assert json.loads(text) == expected


@pytest.mark.parametrize(
    "spell",
    [dict, json.dumps, partial(json.dumps, indent=2), repr, lambda it: repr(json.dumps(it))],
)
@pytest.mark.parametrize(
    "record",
    [
        {"data": {"shop": "plainword", "b": "plainword"}, "kind": "Secret"},
        {"kind": "Secret", "stringData": {"shop": "plainword"}},
        {"Name": "/prod/shop", "Type": "SecureString", "Value": "plainword"},
        {"shop": {"sensitive": True, "type": "string", "value": "plainword"}},
        {"key": "shop", "value": "plainword", "protected": False, "masked": True},
    ],
)
def test_a_value_that_its_record_declares_secret_is_removed(record, spell):
    text = str(scrubbed(spell(record)))
    assert "plainword" not in text and "shop" in text


def test_only_the_data_of_a_secret_leaves_a_manifest():
    manifest = (
        "kind: ConfigMap\ndata:\n  mode: fast\n---\n"
        "data:\n  db: {0}\n  quoted: '{0}'\n\n  file: |\n    {0}\n  b: ${{B}}\n"
        "kind: Secret\nmetadata:\n  name: shop\n"
    )
    text = re.sub(r"\[redacted:[^]]*]", "<>", scrubbed(manifest.format("b3BlbiBtZQ==")))
    assert text == manifest.format("<>")


def test_harmless_values_survive():
    value = {
        "sid": "SM1f0e8ae6ade43cb3c0ce4525424e404f",
        "outputs": '[{"sensitive": true}, {"sensitive": false, "value": "eu-west-1"}]',
        "goods": {"object": "product", "name": "Blue Kettle"},
        "page": "https://a.test/reset/how-to-choose-a-new-one",
        "auth_id": "a-17",
        "input_tokens": 1200,
        "idempotency_key": "pay-0001",
        "secret_name": "prod/ledger",
        "tool": "banking.payment.release@2",
        "form": [["grant_type", "refresh_token"], ["scope", "all"]],
        "words": {"columns": ["token", "count"], "rows": [["the", 10]]},
        "letter": "Hi Anna, forgot my password\nThanks, Bob\n",
        "prose": ["The phone costs 1299000 won", "トークン: 1500", "vault login failed"],
        "sin": 0.84147098,
        "parola": "gatto",
        "not_a_card": "4111 1111 1111 1112",
    }
    assert scrubbed(value) == value


def test_equal_secrets_stay_equal_within_a_run_only():
    one, same, other = scrubbed(["a@example.com", "a@example.com", "b@example.com"])
    assert one == same != other
    assert scrubbed("a@example.com") != one


def scores(cases):
    lines = "".join(json.dumps(case["payload"]) + "\n" for case in cases)
    return corpora.score(cases, map(json.loads, cli("redact", input=lines).stdout.splitlines()))


def test_the_shared_corpus():
    command = [sys.executable, "-B", shared("bench/leak_corpus.py"), "--seed", "41", "--n", "3000"]
    removed, kept = scores(list(map(json.loads, subprocess.check_output(command).splitlines())))
    assert removed >= 0.99
    assert kept >= 0.995


def test_a_corpus_that_the_rules_have_not_seen():
    removed, kept = scores(corpora.generate(41, 3000, "unseen"))
    assert removed >= 0.95
    assert kept >= 0.985


@pytest.mark.parametrize("name", ["common", "wider", "later", "varied"])
@pytest.mark.slow
def test_our_own_corpora(name):
    removed, kept = scores(corpora.generate(41, 3000, name))
    assert removed >= 0.97
    assert kept >= 0.99


def test_a_secret_that_enters_the_environment_later_is_known(monkeypatch):
    assert scrubbed("it is plainwordsonly") == "it is plainwordsonly"
    monkeypatch.setenv("LEDGER_API_KEY", "plainwordsonly")
    assert scrubbed("it is plainwordsonly").startswith("it is [redacted:")


def test_a_value_is_scrubbed_or_dropped_whole_but_never_cut_through_a_secret():
    for filler in range(1_015_700, 1_015_900, 40):
        assert CANARY[:6] not in str(scrubbed("x" * filler + f" password={CANARY} " + "y " * 20))
    with wakelog.run("x" * 230 + f" password={CANARY}", store="memory") as run:
        pass
    assert CANARY[:4] not in str(payloads_of(run, "run_started"))


@pytest.mark.parametrize("word", ["read", "write", "include", "omit", "same-origin"])
def test_a_word_that_sets_a_mode_is_kept_only_under_the_name_of_that_mode(word):
    mode = {"id-token" if word in ("read", "write") else "credentials": word}
    assert list(scrubbed(mode).values()) == [word]
    leaks = ({"password": word}, f"password={word}", f"user,pwd\njo,{word}")
    for leak in (*leaks, {"secret": word}, f"token={word}"):
        assert word not in str(scrubbed(leak))
