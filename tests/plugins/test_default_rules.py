"""Cases for each rule of the default policy. `«…»` encloses just what must be replaced.

Every value is made up.
"""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import corpora
from wakelog.format import jsontext
from wakelog.plugin import REDACTED
from wakelog.plugin.patterns import PatternSet
from wakelog_plugins.policies.default import DefaultPolicy, assignments

UUID = "3f2b8c1e-7a4d-4e9b-b6c5-0d1e2f3a4b5c"
HEX = "9c4e1b7a3d5f8e2c6b0a4d7f1e3c5b9a"
POLICY = DefaultPolicy()
HINTS = PatternSet(POLICY.wakelog_hints())

CREDENTIALS = [
    'curl -u "jo:«hunter»" https://h.test',
    "curl -su jo:'«hunter»' https://h.test",
    'curl -u ":«d7Lk!x9»" https://h.test',
    f"curl -u «{HEX}»: https://h.test",
    f"curl \\\n  -u «{UUID}»:X https://h.test",
    f"SNYK_KEY=«{UUID}»",
    {"acmeKey": f"«{UUID}»", "ACME_RECORD_KEY": f"«{UUID}»"},
    f"my API key is «{UUID}»",
    f"acme_TOKEN ::= «{UUID}»",
    'acme_TOKEN ?= "«plain»"',
    'if (password != "«plain»") {',
    'if ("«plain»" == my_password) {',
    '"«plain»".equals(password)',
    'var acmeToken string = "«plain»"',
    'char secret[25] = "«plain»";',
    'api_key = @"«plain»";',
    'password <- "«plain»"',
    'password_for_backups = "«m{h}o)p$e»"',
    "secret=«write»",
    "Uid=sa;Pwd=«myPassword»;",
    "password = «hunter»",
    f"mvn verify -Dsonar.login=«{HEX}» -Ddb.password=«plain»",
    "java -Djavax.net.ssl.keyStorePassword=«plain» -jar app.jar",
    "cqlsh -u jo -p «plain»",
    "mosquitto_pub -h broker \\\n  -u jo -P «plain» -t x",
    "snmpwalk -v2c -c «plain» router",
    "http -a jo:«plain» h.test",
    "keytool -list -storepass «plain»",
    "Your temporary password is below.\n\nPlease change it soon.\n\n  «Wint3r!Lake»\n\nRegards",
    f"API Key\n«{HEX}»",
    f"https://outlook.office.com/webhook/«{UUID}@{UUID}/IncomingWebhook/{HEX}/{UUID}»",
    f"https://open.feishu.cn/open-apis/bot/v2/hook/«{UUID}»",
    f"https://hc-ping.com/«{UUID}»",
    f"https://chat.test/send?key=«{UUID}»",
    "«A3-R7TSQK-TZ4KPW-8MXYD-6W3B3-V7GHJ-EDJQW»",
    "«123453-234564-345675-456786-567897-678909-135795-246807»",
    "Your recovery key is «ABCD-EFGH-JKLM-NPQR-STUV».",
    "Backup codes:\n«1a2b3-4c5d6\n7e8f9-0a1b2»\nKeep them safe.",
    "the app password is «abcd efgh ijkl mnop».",
    f"Cookie: «session_id={UUID}»",
    f'acmeToken = """«{HEX}»"""',
    "acme_token: &shared «plain»",
    "<name>db.password</name><value>«plain»</value>",
    f'if ("«{HEX}»" === apiToken)',
    f"signing_salt: «{HEX}»",
    {"auth": f"«{UUID}»", "webhook_url": f"«https://h.test/in/{HEX}»"},
    f"codecov -t «{UUID}»",
    "DriverManager.getConnection(url, 'jo', '«plain»')",
    "host/pw:«Wint3rLake»",
    "PASS=«hunter»",
    {"password": "«swordfish»", "error": "«swordfish» was refused"},
]
PERSONAL = [
    {"firstName": "«Jo»", "last_name": "«van der Berg»", "姓名": "«王伟»"},
    {"customer": {"name": "«Jo Bloggs»", "tier": "Gold"}},
    {"customer": "«Jo Bloggs»"},
    {"displayName": "«Jo Bloggs»", "mail": None},
    {"user_name": "«Jo Bloggs»"},
    {"MailingStreet": "«12 Mill Lane»"},
    {"users": [{"name": {"first": "«Jo»", "last": "«Bloggs»"}}]},
    {"name": "«Jo Bloggs»", "email": None},
    {"address": {"line1": "«Rose Cottage»", "postal_code": "«AB1 2CD»", "country": "GB"}},
    {"shipping_address": "«12 Mill Lane, Leeds»", "street": "«Hauptstraße»"},
    {"columns": ["name", "email"], "rows": [["«Jo Bloggs»", None]]},
    '{"customer": {"id": 7, "name": "«Jo Bloggs»"}, "address": {"line1": "«12 Mill Lane»"}}',
    "first_name: «Jo»\naddress: «12 Mill Lane, Leeds»\nplan: Gold",
    "Customer(name='«Jo Bloggs»', tier=1)",
    "id,name,email\n1,«Jo Bloggs»,\n",
    {"curp": "«BOXW310820HNERXN09»", "taxpayerId": "«912-90-3456»"},
    {"sin": "«130 692 544»", "pan": "«ACUPA7085R»", "nir": "«2 95 10 99 126 111 93»"},
    {"passport": {"number": "«X1234567»", "country": "GB"}},
    "My HETU is «131052-308T», thanks",
    "RUT: «76086428-5»",
    "her NIE (Spain) is «X2482300W»",
    "ЕГН «8032056031»",
    "Anna, «612 34 56 78», Madrid",
    "Wei, «131 2345 6789», Beijing",
    "«+376 712 345»",
    "«+1-212-555-0142»x204",
    "You can reach her on «8123 4567» tomorrow.",
    "card «6759649826438453»",
]
HARMLESS = [
    "refunded: re_1Nispe2eZvKYlo2Cd31jOCgZ",
    {"financial_account": "fa_1MtZmL2eZvKYlo2Cer6cdtEC", "report": "vr_NSFMut2qtUvjB8u1zyZQFGot"},
    {"authorization": "iauth_1JVXl82eZvKYlo2CPIiWlzrn", "source": "tok_1N3T00LkdIwHu7ixt44h1F8k"},
    {"user_id": "auth0|5f7c8ec7c33c6c004bbafe82", "sub": "google-oauth2|108091299999329986433"},
    "signed in: 00u1a2B3c4D5e6F7g8h9, org_01EHZNVPK3SFK441A1RGBFSHRT",
    {"session_id": HEX, "sessionId": "sess_C9CiUVUzUzYIssh3ELY1d", "Mcp-Session-Id": HEX},
    {"key": UUID, "customer_key": UUID, "idempotency_key": UUID},
    {"order_id": 4111111111111111, "text": "order 4111111111111111 and 6011000990139424009"},
    "arn:aws:dms:us-east-1:123456789012:endpoint:ASXWXJZLNWNT5HTWCGV2BUJQ7E",
    "self.token = tokens[0]",
    "token: &mut Token",
    "next_session_token = aws_session_token",
    '{"password": credentials.password}',
    'if key not in ("authorization", "headers"):',
    "address = address[:2] + sockaddr[2:]",
    'Authorization = f"Bearer {client.API_KEY}"',
    "struct passwd *getpwent (void);",
    "/etc/passwd:12:root:x",
    "MasterPassword: !Ref DbPassword",
    {"forgot_password": "Forgot your password?", "secrets": ["API_KEY"], "token": "USDC"},
    {"token": "hello", "logprob": -0.1},
    {"credentials": {"type": "object", "properties": {}}, "pin": {"status": "active"}},
    {"account": "BxQXxLj1m4HMXBm9WZZmCWVbPjX16EHwv99vp", "webhook_url": "https://h.test/orders"},
    "PAYID-M5XK3LQ8AB12345CD6789012",
    "gid://shopify/Order/4111111111111111",
    "token: Option<String>,",
    "password: &'a str,",
    "credentials: ChannelCredentials | None = None,",
    "const password = await prompt()",
    "connect(key_password=key_password, token=opts.token)",
    "$password = $input;",
    "if token == 'else':",
    "if (token === RIGHT_BRACE) {",
    "password = request.form['password']",
    "api_key: API key for the service.",
    "api_key='your-api-key'",
    'curl -u "$USER:$PASSWORD" https://h.test',
    'curl -u "${{ env.ID }}:${{ env.PASS }}" https://h.test',
    "curl -u <user:password> https://h.test",
    "docker run -u 1000:1000 app; date -u +%H:%M:%S; rsync -u host:backups/today .",
    "docker exec -u www-data:www-data app ls",
    "https://api.test/v1/webhooks/we_1Mr5jULkdIwHu7ix1ibLTM0x",
    {"name": "Blue Widget", "full_name": "octo/hello", "customer": "Acme Corp", "user": "jo"},
    {"address": "10.0.0.7:8080", "ip_address": "10.0.0.7", "line1": "import os"},
    {"run": "12345678-1", "pan": "120.5", "text": "RFC 123456 and run 20260314"},
    "12 34 56 78 90 11, 1 234 567 890, 2026 03 14 09, 1200 + 3400 5600",
]


def scrubbed(value):
    """Scrub a value as the recorder does, which skips one that matches no hint."""
    payload = {"result": value}
    if HINTS.matches(jsontext.encode_lines([payload])):
        (payload,) = POLICY.wakelog_redact([payload], lambda _: "")
    return payload["result"]


@pytest.mark.parametrize("case", CREDENTIALS + PERSONAL + HARMLESS, ids=ascii)
def test_just_the_marked_text_is_replaced(case):
    marked = json.dumps(case, ensure_ascii=False)
    once = scrubbed(json.loads(re.sub("[«»]", "", marked)))
    assert REDACTED.sub("…", json.dumps(once, ensure_ascii=False)) == re.sub("«.*?»", "…", marked)
    assert scrubbed(once) == once


def test_names_and_addresses_can_be_switched_off():
    policy = DefaultPolicy(disable=["person_name", "street_address"])
    values = [{"result": {"first_name": "Jo", "text": "address: 12 Mill Lane"}}]
    assert policy.wakelog_redact(values, str) == values


@pytest.mark.parametrize("words", ["key ", "key a1 ", "password a1 ", "key=a ", "seed: abcdef12\n"])
def test_names_in_plain_words_are_not_looked_at_one_by_one(monkeypatch, words):
    looks, value_of = [], assignments._value_of
    monkeypatch.setattr(assignments, "_value_of", lambda *a: looks.append(a) or value_of(*a))
    assert scrubbed(words * 10_000 + "password=hunter").endswith("password=[redacted:secret]")
    assert len(looks) < 500


def test_threads_that_share_the_policy_get_the_same_results():
    payloads = [case["payload"] for case in corpora.generate(3, 400, "varied")]
    with ThreadPoolExecutor(8) as pool:
        shared = list(pool.map(scrubbed, payloads * 2))
    assert shared == [scrubbed(each) for each in payloads] * 2


def test_the_libraries_for_numbers_load_only_when_needed():
    program = (
        "import sys, wakelog\n"
        "wakelog.tool(lambda: 'password=x, +44 20 7946 0958', capture=True)()\n"
        "assert not {'stdnum', 'phonenumbers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
