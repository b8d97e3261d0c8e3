"""A second seeded corpus of leaks and look-alikes: other vendors, phrasings and carriers.

Every value is synthetic, and drawn from a template when the corpus is made. The labels are
model-labelled. In a template, `«…»` encloses what must vanish, and `‹ALPHABET SIZE›` is a random
string. `KEY ⇒ VALUE` is a member of an object, or an assignment where the carrier is text.
"""
# ruff: noqa: RUF001, RUF002

import base64
import html
import json
import random
import re
import string
import uuid
from urllib.parse import quote, quote_plus

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM,
    "u": ALNUM + "-_",
    "b": ALNUM + "+/",
    "h": "0123456789abcdef",
    "d": string.digits,
    "n": "23456789",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + string.digits,
    "w": "abcdefghiklmnoprstu",
}
TEMPLATES = {}
TEMPLATES["vendor"] = """
npm_«‹a36›»
pypi-AgEIcHlwaS5vcmc«‹u70›»
SG.«‹u22›.‹u43›»
SK«‹h32›»
key-«‹h32›»
«‹h32›»-us14
shpat_«‹h32›»
dop_v1_«‹h64›»
dapi«‹h32›»
gsk_«‹a52›»
xai-«‹a80›»
pplx-«‹a48›»
r8_«‹a37›»
sk-or-v1-«‹h64›»
sk-«‹h32›»
lsv2_pt_«‹h32›_‹h10›»
lin_api_«‹a40›»
ntn_«‹a46›»
hvs.«‹u90›»
dp.pt.«‹a43›»
sbp_«‹h40›»
PMAK-«‹h24›-‹h34›»
glsa_«‹a32›_‹h8›»
tskey-auth-«‹a12›-‹a32›»
‹n9›:AA«‹u33›»
MT«‹a24›.‹u6›.‹u38›»
EAA«‹a120›»
acme_live_«‹h32›»
zorb_«‹a32›»
qx-«‹u43›»
«‹a32›»
«‹b43›»=
«‹l40›»
AGE-SECRET-KEY-1«‹U58›»
https://hooks.slack.com/services/T‹U8›/B‹U10›/«‹a24›»
https://discord.com/api/webhooks/‹n18›/«‹u68›»
https://«‹h32›»@o‹d5›.ingest.example.com/‹d6›
$2b$12$«‹a53›»
"""
TEMPLATES["context"] = """
DefaultEndpointsProtocol=https;AccountName=files;AccountKey=«‹b86›»==;EndpointSuffix=example.net
Endpoint=sb://bus.example.net/;SharedAccessKeyName=root;SharedAccessKey=«‹b43›»=
jdbc:sqlserver://db.example.com:1433;user=app;password=«‹P›»;encrypt=true
jdbc:oracle:thin:app/«‹W›»@db.example.com:1521/orders
Driver={ODBC};Uid=app;Pwd={«‹W›;‹a6›»};
app:«‹W›»@tcp(db.example.com:3306)/orders
amqps://worker:«‹a6›@‹a8›»@mq.example.com/jobs
https://x-access-token:«‹h40›»@git.example.com/a/b.git
https://cdn.example.com/a.mp4?Expires=17‹d8›&hdnts=«‹l14›»
https://app.example.com/cb?code=«‹h20›»&page=1
https://app.example.com/cb#id_token=«‹l18›»
https://maps.example.com/geo?key=«‹h32›»
curl -u deploy:«‹P›» https://api.example.com
mysql -h db -u root -p«‹W›» orders
sshpass -p «‹P›» ssh host
docker login -u ci -p «‹W›» registry.example.com
redis-cli -h cache -a «‹W›» ping
echo «‹W›» | docker login --password-stdin
vault login --token=«‹l14›»
deploy --api-key «‹h32›» --verbose
export PGPASSWORD=«‹P›»
ENV NPM_TOKEN «‹G›»
machine api.example.com login ci password «‹w10›»
CREATE USER app IDENTIFIED BY '«‹P›»'
ALTER ROLE app WITH PASSWORD '«‹P›»'
<password>«‹P›»</password>
<add key="ApiKey" value="«‹h32›»"/>
Settings(user='app', password='«‹W› ‹w6›»', port=5432)
{'client_secret': '«‹l16›»', 'retries': 3}
os.environ["SERVICE_TOKEN"] = "«‹h24›»"
'secret' => '«‹P›»'
apiKey := "«‹h32›»"
password: str = "«‹W›»"
conn.setPassword("«‹W›»")
auth=("ci", "«‹P›»")
[('X-Vault-Token', '«‹l20›»')]
- name: DB_PASSWORD\\n  value: «‹W›»
//registry.example.com/:_authToken=«‹G›»
**Password:** «‹P›»
my password is «‹W›»
the password for the staging database is «‹P›»
log in with password «‹W›»
the API key is «‹h32›»
use token «‹h40›»
Passwort: «‹W›»
mot de passe : «‹W›»
пароль: «‹W›»
Authorization: Token «‹h40›»
Authorization: AWS4-HMAC-SHA256 SignedHeaders=host, Signature=«‹h64›»
Bearer «‹h32›»
Cookie: a=1; remember=«‹h16›»
PRIVATE-TOKEN ⇒ «‹l20›»
Ocp-Apim-Subscription-Key ⇒ «‹h32›»
DD_API_KEY ⇒ «‹h32›»
SECRET_KEY_BASE ⇒ «‹h64›»
spring.datasource.password ⇒ «‹P›»
db_pass ⇒ «‹W›»
newPassword2 ⇒ «‹W›»
password_confirmation ⇒ «‹W›»
twilioAuthToken ⇒ «‹h32›»
x-csrf-token ⇒ «‹G›»
TOTP_SECRET ⇒ «‹U16›»
STRIPE_KEY ⇒ «‹l24›»
API_KEY_STAGING ⇒ «‹h32›»
otp ⇒ «‹n8›»
"""
TEMPLATES["personal"] = """
«‹w5›.o'‹w8›»@example.co.uk
mailto:«‹w9›»@example.org
(415) «555-01‹d2›»
312.«555.01‹d2›»
+1 (202) «555-01‹d2›»
+44 (0)20 «7946 0‹d3›»
06 39 «98 ‹d2› ‹d2›»
phone_number ⇒ «20255501‹d2›»
ssn ⇒ «2‹n8›»
passport_number ⇒ «X‹n8›»
date_of_birth ⇒ «19‹d2›-03-1‹d1›»
«‹C6011›»
«‹C2223›»
«‹C3530›»
«‹IES›»
«‹IBE›»
«02:‹h2›:‹h2›:‹h2›»:‹h2›:‹h2›
[«2001:db8::‹h4›»]:443
«203.0.113.1‹d2›»/32
file:///home/«‹w9›»/notes.txt
/mnt/c/Users/«‹w9›»/Desktop
C:/Users/«‹w9›»/AppData
D:\\Users\\«N‹w4› T‹w7›»\\report.docx
PYTHONPATH=/opt/lib:/Users/«‹w9›»/lib
"""
TEMPLATES["benign"] = """
‹h32›
00-‹h32›-‹h16›-01
call_‹a24›
toolu_01‹a22›
chatcmpl-‹a29›
resp_‹h48›
pi_3‹a23›
i-0‹h16›
api-gateway-‹h10›-‹l5›
registry.example.com/app@sha256:‹h64›
sha512-‹b86›==
arn:aws:secretsmanager:eu-west-1:1‹d11›:secret:ledger
s3://reports/2026/q3/‹G›.parquet
https://git.example.com/acme/app/commit/‹h40›
https://api.example.com/v1/items?page=2&sort=created_at&fields=id,name
git@git.example.com:acme/app.git
@scope/package@1.‹d2›.0
icon@2x.png
Chrome/120.0.0.0
version 10.0.‹n2›.1
127.0.0.1:8080
2026-03-14T09:26:53.589793+00:00
17‹d14›
1‹d18›
0.‹d16›
1,2‹d2›,‹d3›.50 EUR
ORD-2026-‹d6›
978-3-16-‹d6›-0
CVE-2026-‹d5›
AbstractSingletonProxyFactoryBean
getOAuth2AccessTokenV2Async
test_refresh_token_is_rotated_after_use
Qwen/Qwen2.5-Coder-32B-Instruct-GPTQ-Int4
us.anthropic.claude-3-5-haiku-20241022-v1:0
/usr/lib/python3.11/site-packages/x86_64-linux-gnu
https://www.example.com/home/pricing
sk-learn-compatible-estimator
the token expired at noon
Invalid token: signature has expired
reset your password before Friday
the bearer of this letter
password: required
password=${DB_PASSWORD}
Authorization: Bearer <token>
docker run -p 8080:80 -u 1000:1000 app
mkdir -p build/output
max_completion_tokens ⇒ ‹n5›
token_type ⇒ Bearer
tokenizer ⇒ cl100k_base
next_page_token ⇒ ‹a30›
request_id ⇒ ‹a24›
idempotency_key ⇒ ‹a24›
auth_id ⇒ ‹G›
auth_method ⇒ oauth2
password_min_length ⇒ 12
api_key_name ⇒ billing-prod
primary_key ⇒ customer_id
key ⇒ reports/2026/summary.csv
secretName ⇒ tls-cert
credentials_file ⇒ config/service.json
token_endpoint ⇒ https://id.example.com/oauth2/token
signature ⇒ (amount, currency)
passed ⇒ 42
keyword ⇒ invoice
"""


def _card(r, prefix):
    body = prefix + "".join(r.choices(string.digits, k=11))
    total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(reversed(body)))
    return r.choice(["", " ", "-"]).join(re.findall("....", f"{body}{-total % 10}"))


def _iban(r, country):
    account = "".join(r.choices(string.digits, k={"ES": 20, "BE": 12}[country]))
    check = 98 - int("".join(str(int(c, 36)) for c in f"{account}{country}00")) % 97
    return r.choice(["", " "]).join(re.findall(".{1,4}", f"{country}{check:02}{account}"))


def _drawn(r, code):
    kind, rest = code[0], code[1:]
    if kind in ALPHABETS:
        return "".join(r.choices(ALPHABETS[kind], k=int(rest)))
    return {
        "W": lambda: _drawn(r, "w8").title() + _drawn(r, "d2"),  # As people choose them.
        "P": lambda: _drawn(r, "a5") + r.choice("!#$%&*+,;=?@^~") + _drawn(r, "a6") + "7",
        "G": lambda: str(uuid.UUID(int=r.getrandbits(128), version=4)),
        "C": lambda: _card(r, rest),
        "I": lambda: _iban(r, rest),
    }[kind]()


def _text(template):
    return lambda ref, text, field: template.format(ref=ref, text=text)


def _members(ref, text, field):
    return {"ref": ref, **dict([field or ("note", text)])}


def _labelled(ref, text, field):
    name, value = field or ("NOTE", text)
    return [{"name": name, "value": value}, {"name": "REF", "value": ref}]


# Each gives a value, and how it spells a fragment of the text.
CARRIERS = {
    "members": (_members, str),
    "labelled": (_labelled, str),
    "chat": (lambda ref, text, _: [{"role": "user", "content": f"{text}\nSee {ref}."}], str),
    "repr": (lambda *case: repr(_members(*case)), str),
    "json_twice": (lambda *case: json.dumps({"body": json.dumps(_members(*case))}), str),
    "indented_json": (lambda *case: json.dumps(_members(*case), indent=2), str),
    "yaml": (lambda *case: "".join(f"{k}: {v}\n" for k, v in _members(*case).items()), str),
    "log": (_text("2026-03-14 09:26:53 WARN [worker-3] {text} ref={ref}"), str),
    "markdown": (_text("| item | note |\n| --- | --- |\n| {ref} | `{text}` |"), str),
    "csv": (_text("ref,note,count\r\n{ref},{text},3\r\n"), str),
    "diff": (_text("@@ -1 +1 @@ {ref}\n-old\n+ {text}\n context"), str),
    "chinese": (_text("记录{ref}的内容是{text}，请核对。"), str),
    "html": (lambda ref, text, _: f"<td>{html.escape(text)}</td><td>{ref}</td>", html.escape),
    "form": (lambda ref, text, _: f"note={quote_plus(text)}&ref={ref}", quote_plus),
    "url_twice": (
        lambda ref, text, _: f"/go?ref={ref}&next={quote(quote(text, safe=''))}",
        lambda text: quote(quote(text, safe="")),
    ),
}


def _fragments(secret):
    size = max(6, min(12, len(secret) // 2))
    return [secret[:size], secret[-size:]]


def case(r):
    group = r.choice(list(TEMPLATES))
    template = r.choice(TEMPLATES[group].strip().splitlines())
    drawn = re.sub("‹(.*?)›", lambda code: _drawn(r, code[1]), template.replace("\\n", "\n"))
    text = re.sub("[«»]", "", drawn)
    field = tuple(text.split(" ⇒ ")) if " ⇒ " in text else None
    text = text.replace(" ⇒ ", r.choice(["=", ": "]))
    ref, carrier = f"ticket-{r.randint(1000, 9999)}", r.choice(list(CARRIERS))
    carry, spelt = CARRIERS[carrier]
    value = carry(ref, text, field)
    secrets = [spelt(f) for secret in re.findall("«(.*?)»", drawn) for f in _fragments(secret)]
    if group == "vendor" and r.random() < 0.05:
        carrier, value = "base64", [ref, encoded := base64.b64encode(text.encode()).decode()]
        secrets = _fragments(encoded[-40:-4])
    return {
        "class": f"{group}: {template}",
        "carrier": carrier,
        "payload": {"result": value},
        "must_vanish": secrets,
        "must_survive": [ref, *(map(spelt, field or [text]) if group == "benign" else ())],
    }


def generate(seed, n):
    r = random.Random(seed)
    return (case(r) for _ in range(n))


def score(cases, scrubbed):
    """The shares of the leaks that are wholly gone, and of the harmless strings that are kept."""
    gone, kept = [], []
    for each, value in zip(cases, scrubbed, strict=True):
        text = json.dumps(value, ensure_ascii=False)
        if each["must_vanish"]:
            gone.append(not any(fragment in text for fragment in each["must_vanish"]))
        kept += [fragment in text for fragment in each["must_survive"]]
    return sum(gone) / len(gone), sum(kept) / len(kept)
