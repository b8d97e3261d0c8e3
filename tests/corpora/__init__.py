"""Seeded corpora of leaks and look-alikes, one for each file of templates in this folder.

Every value is synthetic, and drawn from a template when the corpus is made. The labels are
model-labelled. In a template, `«…»` encloses what must vanish, and `‹ALPHABET SIZE›` is a random
string. `KEY ⇒ VALUE` is a member of an object, or an assignment where the carrier is text.

`unseen.txt` was written without sight of the rules, and they without sight of it. Keep it so.
"""
# ruff: noqa: RUF001, RUF002

import base64
import html
import json
import random
import re
import string
import uuid
from pathlib import Path
from urllib.parse import quote, quote_plus

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM,
    "u": ALNUM + "-_",
    "b": ALNUM + "+/",
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "A": string.ascii_letters,
    "d": string.digits,
    "n": "23456789",
    "l": string.ascii_lowercase + string.digits,
    "U": string.ascii_uppercase + string.digits,
    "w": "abcdefghiklmnoprstu",
}


def _card(r, prefix):
    body = prefix + "".join(r.choices(string.digits, k=11))
    total = sum(sum(divmod(int(d) * (2 - i % 2), 10)) for i, d in enumerate(reversed(body)))
    return r.choice(["", " ", "-"]).join(re.findall("....", f"{body}{-total % 10}"))


def _iban(r, country):
    account = "".join(
        r.choices(string.digits, k={"ES": 20, "BE": 12, "CH": 17, "PL": 24, "NO": 11}[country])
    )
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


def _in_bytes(text):
    return repr(text.encode())[2:-1]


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
    "tool_call": (lambda *case: {"function": {"arguments": json.dumps(_members(*case))}}, str),
    "event_stream": (lambda *case: f"event: delta\ndata: {json.dumps(_members(*case))}\n\n", str),
    "coloured": (_text("\x1b[2m{ref}\x1b[0m \x1b[31m{text}\x1b[0m"), str),
    "tabs": (_text("{ref}\t{text}\t200"), str),
    "bytes": (lambda ref, text, _: repr(f"X-Ref: {ref}\r\n{text}\r\n\r\nok".encode()), _in_bytes),
    "exception": (lambda ref, text, _: repr(KeyError(text, ref)), str),
    "korean": (_text("{ref} 값은 {text}입니다"), str),
    "url_twice": (
        lambda ref, text, _: f"/go?ref={ref}&next={quote(quote(text, safe=''))}",
        lambda text: quote(quote(text, safe="")),
    ),
}


def _fragments(secret):
    size = max(6, min(12, len(secret) // 2))
    return [secret[:size], secret[-size:]]


def _case(r, groups):
    group, *templates = r.choice(groups).splitlines()
    template = r.choice(templates)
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


def generate(seed, n, name):
    r = random.Random(seed)
    groups = Path(__file__).with_name(f"{name}.txt").read_text("utf-8").split("## ")[1:]
    return [_case(r, groups) for _ in range(n)]


def score(cases, scrubbed):
    """The shares of the leaks that are wholly gone, and of the harmless strings that are kept."""
    gone, kept = [], []
    for each, value in zip(cases, scrubbed, strict=True):
        text = json.dumps(value, ensure_ascii=False)
        if each["must_vanish"]:
            gone.append(not any(fragment in text for fragment in each["must_vanish"]))
        kept += [fragment in text for fragment in each["must_survive"]]
    return sum(gone) / len(gone), sum(kept) / len(kept)
