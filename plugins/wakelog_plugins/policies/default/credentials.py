"""Finds credentials by their own shape, or by their place in a URL."""

import base64
import binascii
import re
from urllib.parse import unquote_to_bytes

from wakelog_plugins.policies.default import keys, public, randomness, values
from wakelog_plugins.policies.default.rule import BLANK, Candidate, any_of, lazy_regex, pattern

# Prefixes that nothing but a credential has.
_SURE_PREFIXES = any_of(r"""
    sk-(?:live|test|proj|ant|svcacct|admin|or|lf)- [sr]k_(?:live|test)_ whsec_ gh[pousr]_
    github_pat_ gl(?:pat|rt|dt|ptt|cbt|soat)- xox[a-z][-.] xapp- AIza ya29\. GOCSPX- pypi-Ag
    shp(?:at|ca|pa|ss)_ do[opr]_v1_ sq0(?:atp|csp)- AGE-SECRET-KEY- xkeysib- PMAK- NRAK- ATATT
    rzp_(?:live|test)_ FLWSECK(?:_TEST)?- HRKU- CLOJARS_ sq[upa]_ amzn\.mws\. pat-(?:na|eu)\d-
    AVNS_ APP_USR- xa[ap]t- RGAPI- ovsxp_
    SWM(?:TKN|KEY)-1- NR(?:BR|II|JS|AA|RA|IQ)- C(?:CI|F)PAT[_-] dnkey-
    sntry[su]_ sha256~ GR1348941 gl(?:ft|agent)- EZ[AT]K
    lin_api_ glimt- gloas- glffct- ops_eyJ sl\.u\. re_[A-Za-z0-9]{8}_ AKCp cmVmdGtu
    akab- KGAT_ v[1-4]\.local\. k[1-4]\.(?:local|secret)\.
""")
# Prefixes that vendors commonly give their keys, but that an ordinary word may have too.
_LIKELY_PREFIXES = any_of(r"""
    (?:sk|rk|[a-z]{0,6}pat|key|api|apikey|tok|token|secret|live|prod)[_-]
    (?:hf|npm|gsk|r8|sbp|glsa|glc|rubygems|lsv2|sntry[su]|pscale|tskey|figd|dckr|nvapi)[_-]
    (?:fw|pplx|xai|pul|fc|tvly|pcsk|sgp|ntn|rnd|nfp|cfp|bkua|napi|pnu|waka|tfp|jina|wandb|shippo)[_-]
    SG\. hv[sbr]\. dp\.(?:pt|st|sa)\. dt0c01\. 1//0
""")
_FIXED_FORMATS = any_of(r"""
    (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b (?:SK|dapi)[0-9a-f]{32}[\w-]* [0-9a-f]{32}-us\d\d?\b
    da2-[a-z0-9]{26}\b [0-9a-f]{32}-[0-9a-f]{8}-[0-9a-f]{8}\b 1000\.[0-9a-f]{32}\.[0-9a-f]{32}
    00D\w{12,15}![\w.]{40,}
    AstraCS:\w+:\w+ access_token\$\w+\$\w+\$\w+ v1\.0-[0-9a-f]{24}-[0-9a-f]{99,}
    \w[\w~.-]{2}\dQ~[\w~.-]{30,} \w{14}\.atlasv1\.[\w=-]{60,}
    pat\w{14}\.[0-9a-f]{64} [MNO][DTjz][\w-]{22,26}\.[\w-]{6}\.[\w-]{27,}
""")
_FIXED_HINT = r"\b(?:A[KSBC][IC]A|SK[0-9a-f]|dapi)|[0-9a-f]-us\d|\.[0-9a-f]{8}|\.[\w-]{6}\.\w"
_FIXED_HINT += r"|AstraCS|token\$|v1\.0-|\dQ~|atlasv1|da2-|-[0-9a-f]{8}-[0-9a-f]{5}|\b00D\w+!"

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_TAGGED_HEX = rf"[A-Za-z]\w{{1,15}}[_.-](?:[0-9a-f]{{32,}}|{_UUID})(?:_[0-9a-f]{{8}})?\b"
_TAGGED_HINT = r"[_.-][0-9a-f]{18}|(?:sk|pat|secret|waka|token)[_-][0-9a-f]"

# Whoever knows a webhook's URL can call it. The last part of its path is the secret.
_HOOK = r"(?i:hooks?[./]|webhookb2/|hc-ping\.com/|/with/key/|/trigger/|infura\.io/)"
# Recovery codes and licence keys come in groups, for people to copy.
_GROUPS_HINT = r"-[A-Z\d]+-(?:[A-Z\d]*[G-Z][A-Z\d]*-[A-Z\d]+|[A-Z\d]+-[A-Z\d]*[G-Z])"
_GROUP = r"(?:[A-Z\d]{4,8}|[a-z]*\d[a-z\d]*)\b"
_GROUPED_NAMES = r"(?i:(?:recovery|backup|licen[cs]e|product|activation|secret) (?:key|code)s?)"

# Query keys whose values are left to the other rules. Any other key may hold a vendor's signature.
_HARMLESS_QUERY = any_of(r"""
    next prev back return(?:_?(?:to|url))? redirect(?:_?(?:to|ur[il]))? continue url path file name
    q query search filter fields sort order(?:_?by)? page limit offset since until from to start end
    before after date v (?:api.?)?version model tag branch commit rev lang locale format type job
    project status category topic region env view tab slug sku title label team org repo branch
    run utm_\w+ x-(?:amz|goog)-(?:algorithm|date|expires|signedheaders)
""")
_LETTER_AND_DIGIT = lazy_regex(rb"(?=.*[A-Za-z])(?=.*\d)[\w+/=.~-]{12,}")


def _is_opaque(found: Candidate) -> bool:
    return randomness.is_opaque(found.text)


def _has_opaque_body(found: Candidate) -> bool:
    """Tell whether the longest part is opaque.

    This spares a pod's name such as `api-7d9f8b6c5d-x2k9p`, and `cache_key_<uuid>`.
    """
    longest = max(lazy_regex(rb"[_.-]").split(found.text), key=len)
    is_opaque = len(longest) >= 16 and randomness.is_opaque(longest)
    is_card_token = found.text.startswith(b"tok_") and randomness.is_payment_id(found.text)
    return is_opaque and not is_card_token


def _has_a_vendors_tag(found: Candidate) -> bool:
    """Tell whether the tag before the hex digits belongs to a key, and not to an id.

    An id's tag is a word or a known short form. A key's tag is a brand, or says that it is a key.
    """
    tag, digits = lazy_regex(r"[_.-](?=[0-9a-f-]{32}[0-9a-f_-]*$)").split(
        found.text.decode(), maxsplit=1
    )
    if lazy_regex(rf"(?i)(?:\w+_)?(?:{public.ID_PREFIXES}|sha\d*|md5|id|tmp|ps)").fullmatch(tag):
        return False
    if keys.kind_of(tag) is keys.Kind.ID or public.follows_an_id_name(found):
        return False
    is_brand = len(tag) <= 6 and not randomness.is_word(tag.encode())
    if "_" in digits:  # Only a key ends in a checksum.
        return True
    if "-" in digits:  # A UUID is usually an id, as in `cache_key_<uuid>`.
        return tag in ("sk", "pat", "secret", "waka", "token")
    says_key = lazy_regex(r"(?i)(?:pat|key|token|secret|live|(?:\b|_)[a-z]?[^aeiour]k)$").search(
        tag
    )
    is_digest = found.text[len(tag)] == ord("-") and len(digits) in (40, 64)
    return bool(says_key) or (is_brand and len(digits) >= 40 and not is_digest)


def _is_a_hooks_secret(found: Candidate) -> bool:
    last = found.text.rstrip(b"/").rpartition(b"/")[2]
    is_issued = randomness.is_uuid(last) or (len(last) >= 16 and randomness.is_opaque(last))
    return is_issued and not randomness.is_object_id(last)


def _is_grouped_key(found: Candidate) -> bool:
    """Tell whether several groups mix letters and digits, as an order's number seldom does."""
    mixed = [each for each in found.text.split(b"-") if not (each.isdigit() or each.isalpha())]
    is_hex = lazy_regex(rb"[0-9A-F-]+").fullmatch(found.text)
    return len(mixed) >= 3 and not is_hex and not public.follows_an_id_name(found)


def _is_a_key_for_a_mode(found: Candidate) -> bool:
    """Tell a key such as `ak_test_…` from a publishable key, and from a test object's id."""
    is_public = found.text.startswith((b"pk_", b"cs_")) or randomness.is_object_id(found.text)
    return not is_public and _has_opaque_body(found) and not public.follows_an_id_name(found)


def _is_no_placeholder(found: Candidate) -> bool:
    return not values.is_placeholder(found.text)


def _is_user_and_password(found: Candidate) -> bool:
    try:
        decoded = base64.b64decode(found.text + b"==").decode()
    except binascii.Error, UnicodeDecodeError:
        return False
    return ":" in decoded and decoded.isprintable()


def _is_unknown_query_value(found: Candidate) -> bool:
    key = lazy_regex(rb"[?&#;]").split(found.before)[-1][:-1].decode(errors="ignore")
    if (
        lazy_regex(_HARMLESS_QUERY, re.IGNORECASE).fullmatch(key)
        or keys.kind_of(key) is keys.Kind.ID
    ):
        return False
    value = unquote_to_bytes(found.text)
    if key.lower() in ("key", "code") and randomness.is_uuid(value):
        return True
    if randomness.is_object_id(value):
        return False
    if BLANK in value or randomness.is_id(value) or lazy_regex(rb"[ :]|=[^=]").search(value):
        return False  # This may be nested text, which is scanned once it is decoded.
    return randomness.is_opaque(value) or _LETTER_AND_DIGIT.fullmatch(value) is not None


PRIVATE_KEYS = pattern(
    "private_key",
    r"(?s)-----? ?BEGIN[A-Z0-9 +]*PRIVATE[ +]KEY.*?"
    r"(?:END[A-Z0-9 +]*PRIVATE[ +]KEY[A-Z +]*-----?|$)",
    "PRIVATE[ +]KEY",
)

# These rules run before decoding, because a match ends at a delimiter, which an escape may hide.
DELIMITED = (
    pattern(
        "url_password",
        r"""://[^\s:/\["]*:(?:([^\s/"]+)|(\d*[^\d\s/"?#,][^\s@",]*))@""",
        r"://[^\s/]*:.*@",
        _is_no_placeholder,
    ),
    pattern("url_password", r"://([\w.~%-]{16,})(?::\w*)?@", r"://[^\s/]*@", _is_opaque),
    pattern(
        "recovery_key",
        rf"{_GROUPED_NAMES}(?:[^\n\d]{{0,40}}?(?::| is| are))?[\s*`-]+"
        rf"({_GROUP}(?:(?:-|,? |\s*\n[\s*-]*(?:\d\d?[.)] )?){_GROUP})+)",
        _GROUPED_NAMES,
        lambda found: len(found.text) >= 11 and not lazy_regex(rb"\d{4}-\d\d-").match(found.text),
    ),
    pattern(
        "password",
        r"(?i:app password)[^\n]{0,30}?\b([a-z]{4}(?: [a-z]{4}){3})(?:[^\w ]|$)",
        "(?i:app password)",
    ),
)

QUERY_VALUES = pattern(
    "url_query",
    r"""[?&#][\w.\[\]-]{1,40}=([^\s&#"'<>\\,;)\x80-\xff]{7,}[^\s&#"'<>\\,;).\x80-\xff])""",
    r"[?&#][\w.\[\]-]+=",
    _is_unknown_query_value,
)

# Whoever has the token in such a link can enter the account.
_ACCOUNT_LINK = r"/(?:(?:password.)?reset(?:.password)?|magic(?:.link)?|(?:verify|confirm).email)/"

SHAPES = (
    pattern("jwt", r"eyJ[\w-]{8,}(?:\.[\w-]*){1,3}\.[\w-]+=*", "eyJ"),
    pattern("api_key", rf"\b{_SURE_PREFIXES}[\w-]{{8,}}(?:[./+][\w-]{{4,}})*=*",
            rf"\b{_SURE_PREFIXES}", _is_no_placeholder),
    pattern(
        "api_key",
        rf"\b(?:[a-z]{{2,12}}_)?{_LIKELY_PREFIXES}[\w-]{{8,}}(?:[./+][\w-]{{8,}}|\+[\w/+]*[A-Z\d][\w/+]*|/\w*[A-Z][\w/+]*)*=*",
        rf"(?:\b|_){_LIKELY_PREFIXES}[\w-]{{8}}",
        _has_opaque_body,
    ),
    pattern("api_key", rf"\b{_FIXED_FORMATS}", _FIXED_HINT),
    pattern("api_key", rf"\b{_TAGGED_HEX}", _TAGGED_HINT, _has_a_vendors_tag),
    pattern("api_key", r"\b[a-z]{2,8}_(?:live|test|sandbox)_[A-Za-z0-9]{16,}\b",
            "_(?:live|test|sandbox)_", _is_a_key_for_a_mode),
    pattern("recovery_key", r"\b(?:A3-)?(?:[A-Z\d]{4,6}-){4,}[A-Z\d]{4,6}\b",
            _GROUPS_HINT, _is_grouped_key),
    pattern("recovery_key", r"\b\d{6}(?:-\d{6}){7}\b", r"\d-\d{6}-\d{6}-"),
    pattern("webhook", rf"://[\w./-]*?{_HOOK}(?:[\w.-]*/)??([\w@/-]{{16,}})", _HOOK,
            _is_a_hooks_secret),
    pattern("secret", rf"://[\w.:/-]*?{_ACCOUNT_LINK}(?:[\w-]{{1,12}}/)?([\w-]{{16,}})",
            _ACCOUNT_LINK, _is_a_hooks_secret),
    pattern("api_key", r"\d{8,10}:AA[\w-]{30,}", r"\d:AA"),
    pattern(
        "webhook",
        r"(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks|webhook\.office\.com/\w+"
        r"|hooks\.zapier\.com/hooks)/([\w/@-]{12,})",
        r"hooks[./]|webhook\.",
    ),
    pattern(
        "password_hash",
        r"(?:\$(?:2[abxy]|[15689y]|krb5\w+|argon2\w+|scrypt|pbkdf2[\w-]*|apr1)|pbkdf2_\w+)\$[\w$./+=,@*:-]{15,}[\w/+=.]",
        r"\$\w[\w-]*\$|pbkdf2_",
    ),
    pattern("authorization", r"\b(?i:bearer)[ +]+([\w.~+/-]{15,}[\w+/-]=*)", "(?i:bearer)[ +]",
            lambda found: _is_opaque(found) or randomness.is_id(found.text)),
    pattern("authorization", r"\b(?i:basic)[ +]([\w+/]{8,}=*)", "(?i:basic)[ +]",
            _is_user_and_password),
    pattern("authorization", r"""\bDigest [^\n]*?\bresponse="?(\w+)""", "Digest "),
)  # fmt: skip
