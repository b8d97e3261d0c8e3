import asyncio
import json
import subprocess
import sys
from collections import Counter

import wakelog
from wakelog.testing import ExporterContract


class TestPerfetto(ExporterContract):
    plugin = "perfetto"

    def check(self, output):
        depths = Counter()
        for entry in json.loads(output)["traceEvents"]:
            depths[entry["pid"], entry["tid"]] += {"B": 1, "E": -1}[entry["ph"]]
            assert min(depths.values()) >= 0


def test_overlapping_calls_get_tracks_of_their_own(recorded):
    nap = wakelog.tool(asyncio.sleep, name="nap")

    async def main():
        await asyncio.gather(nap(0.02), nap(0.01))

    with wakelog.run():
        asyncio.run(main())
    command = [sys.executable, "-m", "wakelog", "export", "last", "--format", "perfetto"]
    entries = json.loads(subprocess.check_output(command))["traceEvents"]
    assert [each["tid"] for each in entries if each.get("name") == "nap"] == [1, 2]
    assert Counter(each["ph"] for each in entries) == {"B": 3, "E": 3}
