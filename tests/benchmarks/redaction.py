"""Scores the default policy on fresh seeds, and times it beside Logfire's scrubber."""

import json
import random
import statistics
import sys
import time
from pathlib import Path

from logfire._internal.scrubbing import Scrubber

import wakelog
from wakelog.format import jsontext
from wakelog.format.values import Pseudonyms

TESTS = Path(__file__).parents[1]
sys.path += [str(TESTS), str(TESTS.parents[1] / "shared/bench")]
sys.dont_write_bytecode = True

import leak_corpus  # noqa: E402

import corpora  # noqa: E402

CASES, ROUNDS = 4000, 9
SIZES = (100_000, 1_000_000)
AWKWARD = ["password=", "password: {", 'token="', "a@", "%25", "\\", "aB3", "://a:", "mysql x "]
AWKWARD += ["-----BEGIN PRIVATE KEY", "?a=", "key ", "a@b.co ", "/home/", "+1", "eyJ", "pw=a1b2 "]
AWKWARD += ["a,pwd\n", "(pwd) values ('", "tel 1", "a=b+", "1\u00a0", "key a1 ", "key(", "name: A "]
CLEAN = {"arguments": {"tenant": "tenant-17", "index": 7, "note": "Release the payment now"}}
redaction = wakelog.Pipeline(store="memory").recorder.scrubber
pseudonyms, scrubber = Pseudonyms(b"key", "run"), Scrubber(None)


def ours(payloads, size):
    """From objects to scrubbed text, in batches of `size`, as on the bus."""
    batches = (payloads[start : start + size] for start in range(0, len(payloads), size))
    return b"".join([redaction.recorded(jsontext.encode_lines(b), pseudonyms) for b in batches])


def theirs(payloads):
    return [scrubber.scrub_value(("attributes",), payload)[0] for payload in payloads]


def microseconds(function, payloads, *more):
    started = time.perf_counter()
    function(payloads, *more)
    return (time.perf_counter() - started) / len(payloads) * 1e6


def fresh(name):
    seed = random.randrange(10**9)
    return (
        list(leak_corpus.generate(seed, CASES))
        if name == "shared"
        else corpora.generate(seed, CASES, name)
    )


if __name__ == "__main__":
    for name in ("shared", "common", "wider", "later", "varied", "unseen"):
        cases = fresh(name)
        payloads = [case["payload"] for case in cases]
        scrubbed = list(map(json.loads, ours(payloads, 256).splitlines()))
        for who, result in (("wakelog", scrubbed), ("logfire", theirs(payloads))):
            print(
                "{}, {}: {:.2%} removed, {:.2%} kept".format(
                    name, who, *corpora.score(cases, result)
                )
            )
    for name, size in (("clean", 1), ("clean", 256), ("shared", 1), ("shared", 256)):
        rounds = []
        for _ in range(ROUNDS):
            payloads = [CLEAN] * CASES if name == "clean" else [c["payload"] for c in fresh(name)]
            rounds.append((microseconds(ours, payloads, size), microseconds(theirs, payloads)))
        own, peer = map(statistics.median, zip(*rounds, strict=True))
        ratio = statistics.median(peer / own for own, peer in rounds)
        print(f"{name} by {size}: wakelog {own:.1f} us, logfire {peer:.1f} us, {ratio:.2f}x")
    for unit in AWKWARD:
        small, large = (microseconds(ours, [{"r": unit * (n // len(unit))}], 1) for n in SIZES)
        print(f"{unit!r} repeated: {large / 1000:.0f} ms for 1 MB, {large / small:.1f}x 100 kB")
