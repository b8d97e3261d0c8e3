"""What a key's name says of its value, in any spelling: `api_key`, `X-Api-Key`, `apiKey`."""

import enum
import functools

from wakelog.plugin.patterns import PatternSet
from wakelog_plugins.policies.default import languages, people
from wakelog_plugins.policies.default.rule import any_of, lazy_regex


class Kind(enum.Enum):
    PASSWORD = enum.auto()  # Chosen by people, so it may look like anything.
    SECRET = enum.auto()
    KEY = enum.auto()  # A vendor's key, which is opaque or a UUID.
    SUSPECT = enum.auto()  # A secret if the value is opaque.
    SESSION = enum.auto()  # Likewise, unless the value is an id as frameworks make them.
    PERSONAL = enum.auto()  # Personal data if the value has digits.
    NAME = enum.auto()  # A person's name, or a part of it.
    PERSON = enum.auto()  # A role such as `customer`, whose value may be a full name.
    ADDRESS = enum.auto()
    ID = enum.auto()  # Harmless, however random it looks.


MAX_LENGTH = 64

_PASSWORDS = any_of(rf"""
    pass_?words? passwd pswd pwd pass_?phrase passcode mnemonic (?:seed|recovery|secret)_?phrase
    (?:recovery|backup|security|verification|mfa|otp|pin)_?codes? security_?answer
    \b(?:pw|pin|mdp|t?otp|cvv|cvc) _(?:pass|pw|pin|t?otp|cvv|cvc) {languages.PASSWORDS}
    (?:root|bind|admin|user|db|store|key|smtp|ssh|proxy|new|old)(?:pw|pass)
    (?:access|unlock|auth|authorization|activation|reset|one_time|login|sms|fa|device)_codes?
    recovery_keys? wpa_?psk (?:\b|_)pin_?(?:number|num|no)
""")
_KEY_KINDS = any_of("""
    api access private priv secret signing encryption master license licence account shared
    subscription client auth app application session ssh hmac admin service role pseudonym
    deploy consumer write ingest storage webhook jwt aes crypto cipher sas functions developer
    sdk server
""")
_SECRETS = any_of(rf"""
    secrets? token (?:api|access|auth|refresh)_?tokens jwt credentials? creds authorization
    cookies? bearer (?:\b|_)psk {_KEY_KINDS}_?keys? pepper code_verifier [cx]srf client_assertion
    app_certificate jenkins_crumb saml_response {languages.SECRETS}
""")
_SUSPECTS = any_of(rf"""
    keys? auth signature seed licen[cs]e sess(?:ion)?_?id (?:\b|_)(?:pass|pat|sig|sid|session|hmac)
    {languages.AMBIGUOUS}
""")
# The key of any of these things identifies it. A word not listed here is taken for a vendor.
_THINGS = any_of("""
    primary unique natural surrogate composite business lookup group hash range index shard entity
    record item document event job task run order customer user tenant product invoice payment
    transaction request correlation resource parent child source target node thread workflow asset
    state config field column table data tag metric query search instance process context flag
    feature ticket case batch step queue topic template model content reference external the a
""")
_PERSONAL = any_of(rf"""
    phone (?:\b|_)(?:t[eé]l|fax|mob|mobile|ssn|dob|cpf|nino|iban|dni|nif|bsn|tfn)
    msisdn passport social_?security nhs_?(?:number|no) {languages.PERSONAL}
    (?:national|tax)_?id drivers?_?licen[cs]e birth_?(?:date|day) date_?of_?birth
    (?:card|account|routing|mobile|cell|contact)_?(?:number|num|no) credit_?card
""")
# A name that ends in any of these words, as `token_count` does, is about a secret and holds none.
_ABOUT_A_SECRET = any_of("""
    names? refs? handles? ids? arn count type kind policy path file url uri endpoint version
    authorized refused granted required used usage limit budget status error expiry at length
    algorithm encryption method format regex pattern label hint prompt field placeholder
""")
_IDS = any_of(r"""
    (?:\b|_)(?:ids?|uu?id|guid|sha|etag|ref|arns?|marker) thumbprint
    digest checksum fingerprint integrity cursor
    (?<!password_)hash content_md traceparent pseudonym public_?key
    (?:idempotency|cache|partition|sort|object|dedupe?|routing|foreign|row|trace)_?key
    (?:\bs|blob|file|issue|project|message|redis|lock|shard|map|translation)_key
    (?:page|next|continuation|pagination|sync|cancel|cancellation|idempotency|client_request)_?token
    (?:\b|_)(?:eos|bos|pad|unk|sep|cls|mask|stop|per|first|last)_token
""")

_KINDS = (
    (Kind.PERSONAL, rf"{_PERSONAL}(?:_?(?:number|num|no|nr|号|号码|番号|번호))?s?$"),
    (Kind.NAME, rf"{people.NAME_KEYS}$"),
    (Kind.PERSON, rf"{people.ROLE_KEYS}$"),
    (None, r"(?:mail|ip|ipv|mac|remote|server|host|listen|bind|base|memory|wallet)_?addr(?:ess)?$"),
    (Kind.ADDRESS, rf"{people.ADDRESS_KEYS}$"),
    (Kind.SESSION, r"(?<!net_)session_id$|^session$|(?:account|call|message|service)_sid$"),
    (Kind.KEY, r"secret_?id$|sonar_login$|(?:\b|_)(?:auth|salt)$"),
    (Kind.SUSPECT, r"webhook_?ur[il]$|_access$"),
    (Kind.SUSPECT, r"sess(?:ion)?_?id$"),
    (None, r"(?:first|second|last|final|forward|backward|render|single|boarding|tests?|all)_pass$"),
    (None, r"(?:(?:existing|pull)_secrets?|jsonwebtoken|(?:map|gpio|drop|push)_pin)$"),
    (Kind.ID, rf"{_IDS}$"),
    (Kind.PASSWORD, rf"{_PASSWORDS}(?:_(?:confirm|confirmation|again|hash|plain|value))?$"),
    (Kind.SECRET, rf"{_SECRETS}(?:_(?:value|string|data|base|b|pem|hex|header))?$"),
    (None, rf"_{_ABOUT_A_SECRET}$"),
    (Kind.PASSWORD, rf"{_PASSWORDS}_(?:prod|production|staging|dev|test|old|new)$"),
    (Kind.SUSPECT, rf"(?:\b|_){_THINGS}_?key$"),
    (Kind.KEY, r"_key$|_pat$|_api$|_key_(?:prod|production|live|test|dev)$|(?:api_?key|secret)_"),
    (Kind.SUSPECT, rf"{_SUSPECTS}$|(?:{_PASSWORDS}|{_SECRETS})_"),
)

# An RE2 pattern. Every name of a kind other than ID holds one of these words.
WORDS = "(?i:{})".format(
    any_of(rf"""
    pass(?:.?word|wd|.?phrase|code|port)?s? pswd pwd? mnemonic phrase secrets? tokens? jwt
    (?:recovery|backup|security|verification|mfa|otp|pin).?(?:codes?|answer) credentials? creds
    auth(?:orization)? cookies? bearer keys? signature sess(?:ion)?(?:.?id)? hmac
    pin(?:.?(?:number|num|no))?
    mdp otp cvv cvc psk pat sig sid pepper assertion saml.?response seed licen[cs]e
    (?:access|unlock|authorization|auth|activation|reset|one.time|login|sms|2fa|device).?codes?
    {people.KEY_WORDS} app.?certificate crumb sonar.?login [_-]api phones
    salt webhook.?ur[il] _access street
    code.?verifier [cx]srf \b(?:tél|mob|dni|nif|bsn|tfn)
    {languages.PASSWORDS} {languages.SECRETS} {languages.AMBIGUOUS} {languages.PERSONAL}
    (?:phone|tel|fax|mobile|ssn|passport|licen[cs]e|security)(?:.?(?:numbers?|num|no))?
    dob cpf nino iban msisdn (?:national|tax).?id birth(?:.?(?:date|day))?
    (?:card|account|routing|cell|contact|nhs).?(?:number|num|no) credit.?card
    """)
)
# The hint needs the word to end, and skips `input_tokens` and the like, which are too common.
HINT = WORDS.replace("tokens?", "token|(?:api|access|auth|refresh).?tokens") + "(?:[^a-z]|$)"
HINTS = PatternSet([HINT])

_AMBIGUOUS = rf"^pass$|passw(?:or)?d[_.-]|{any_of(languages.AMBIGUOUS)}$"
_MARKS = "\u0900-\u0e7f"  # In these scripts, vowels are not letters to Python.
_NAME = lazy_regex(rf"[\w{_MARKS} .:/$@\[\]-]+")
_BOUNDARY = lazy_regex(rf"(?:[^\w{_MARKS}]|[\d_])+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@functools.lru_cache(maxsize=4096)
def is_ambiguous(name: str) -> bool:
    """Tell whether this name of the kind SUSPECT may also name a password."""
    return lazy_regex(_AMBIGUOUS).search(name.lower()) is not None


def kind_of_column(heading: str) -> Kind | None:
    """Return the kind of a table's column, more cautiously than for a key.

    A column of tokens or cookies may be a linguist's or a baker's, and a column of keys is common.
    """
    kind = kind_of(heading)
    if kind in (Kind.SUSPECT, Kind.SESSION, Kind.ID):
        return None
    return Kind.SUSPECT if heading.lower() in ("token", "cookie") else kind


@functools.lru_cache(maxsize=4096)
def is_issued(qualifier: str) -> bool:
    """Tell whether this word before "key", as in "API key", makes it a credential."""
    return (
        lazy_regex(rf"(?i){_KEY_KINDS}|recovery|product|activation").fullmatch(qualifier)
        is not None
    )


def kind_of(name: str) -> Kind | None:
    return _kind_of(name[-MAX_LENGTH:])


@functools.lru_cache(maxsize=4096)
def _kind_of(name: str) -> Kind | None:
    if not _NAME.fullmatch(name) or "[redacted:" in name or ":ps_" in name:
        return None
    if name.lower() in ("line1", "line2"):
        return Kind.ADDRESS
    words = _BOUNDARY.sub("_", name).strip("_").lower()
    kind = next((kind for kind, regex in _KINDS if lazy_regex(regex).search(words)), None)
    is_variable = name.isupper() and name.endswith("_KEY") and name.count("_") > 1
    return Kind.KEY if kind is Kind.SUSPECT and is_variable else kind
