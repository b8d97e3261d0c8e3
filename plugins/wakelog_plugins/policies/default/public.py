"""Shields text that is random but public, such as ids, from the rule for high entropy."""

from wakelog_plugins.policies.default import keys, randomness
from wakelog_plugins.policies.default.rule import HARMLESS, Candidate, any_of, lazy_regex, pattern

ID_PREFIXES = any_of("""
    call toolu srvtoolu msg msgbatch chatcmpl cmpl resp req run step thread asst file batch ftjob
    vs fc rs org proj user usr cus pi ch in sub evt txn acct price prod pm py po tr si seti il
    inv ord order job task trace span event item doc conv gen dpl prj team ws wf ntf tkt
    sess session
""")
_ID_NAME = lazy_regex(rb"""([\w.-]+)\\*["']?\s?[:= ]\s?\\*["']?$""")


def follows_an_id_name(found: Candidate) -> bool:
    name = _ID_NAME.search(found.before)
    return name is not None and keys.kind_of(name[1].decode()) is keys.Kind.ID


def _is_whole_object_id(found: Candidate) -> bool:
    goes_on = lazy_regex(rb"[+=]|[_-][A-Za-z0-9]{8}").match(found.after) or found.before.endswith(
        (b"+", b"-")
    )
    return not goes_on and randomness.is_object_id(found.text)


_PUBLIC_BLOCKS = r"(?:CERTIFICATE|(?:RSA\s|PGP\s)?PUBLIC\sKEY(?:\sBLOCK)?|PGP\sSIGNATURE)"
_SHAPES = any_of(rf"""
    \b{ID_PREFIXES}[_-][A-Za-z0-9]{{12,32}}\b \b(?:pk|cs)_(?:live|test)_\w+
    \b[A-Z]{{2}}[0-9a-f]{{32}}\b \b(?:0[0o][a-z]|aut|rul|pol)[A-Za-z0-9]{{17}}\b
    \barn:aws[\w:/.-]+ \bPAY(?:ID)?-[A-Z0-9]{{24}}\b \bbc1[a-z0-9]{{39,59}}\b
    \b(?:auth0|[a-z]+-oauth2|oauth2|samlp|waad|windowslive|github|apple|email|sms)\|[\w.|-]+
    \b(?:sha\d+-|SHA256:|h1:)[\w+/]{{27,88}}=* /nix/store/\w+ \b(?:ssh|ecdsa)-[\w-]+\sAAAA[\w+/]+=*
    data:(?:image|audio|font)/[\w.+-]+;base64,[\w+/]+=*
    -----BEGIN\s{_PUBLIC_BLOCKS}-----[\w\s+/=]+-----END
""")
_HINT = randomness.HIGH_ENTROPY.hint
SHIELDS = (
    pattern(HARMLESS, _SHAPES, _HINT),
    pattern(HARMLESS, r"\b(?:[a-z]+_)+[A-Za-z0-9]{14,}", _HINT, _is_whole_object_id),
    pattern(HARMLESS, r"[\w+/-]{20,}", _HINT, follows_an_id_name),
)
