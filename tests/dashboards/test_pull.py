"""The requests of Alloy and Parca, on a host with more stacks than Pyroscope accepts."""

import gzip
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.paths import WORKLOADS
from harness.waiting import wait_for

MAX_SAMPLES = 16_000
MAX_BYTES = 2 << 20
# The seconds that each asks for, and how long it waits.
ALLOY, PARCA = (14, 18), (10, 13)
SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, DURATION = 1, 2, 3, 4, 5, 6, 10


def varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def fields(message):
    """A protobuf message's values by field number. pprof's own reader would renumber the ids."""
    found, at = defaultdict(list), 0
    while at < len(message):
        key, at = varint(message, at)
        value, at = varint(message, at)
        if key & 7 == 2:
            value, at = message[at : at + value], at + value
        found[key >> 3].append(value)
    return found


def acceptable_profile(reply):
    """Checks all that Pyroscope and Parca demand."""
    assert reply.ok().headers["Content-Type"] == "application/octet-stream"
    unzipped = gzip.decompress(reply.body)
    profile = fields(unzipped)
    strings = [text.decode() for text in profile[STRING]]

    assert len(unzipped) <= MAX_BYTES
    assert 0 < len(profile[SAMPLE]) <= MAX_SAMPLES
    assert [strings[fields(kind)[1][0]] for kind in profile[SAMPLE_TYPE]] == ["samples", "cpu"]
    for table in MAPPING, LOCATION, FUNCTION:
        ids = [fields(entry)[1][0] for entry in profile[table]]
        assert ids == list(range(1, len(ids) + 1))
    counts = [varint(fields(sample)[2][0], 0)[0] for sample in profile[SAMPLE]]
    assert sum(counts) == int(reply.headers["X-Profile-Samples"])
    return profile


def scrape(daemon, seconds, timeout):
    start = time.monotonic()
    reply = daemon.get("/debug/pprof/profile", {"Accept-Encoding": "gzip"}, seconds=seconds)
    assert seconds <= time.monotonic() - start < timeout
    return reply


@pytest.mark.unsanitized("the unit tests run the same code sooner")
def test_alloy_and_parca_get_profiles_that_they_accept(cgroup, watch):
    daemon = watch("--profile.frequency=1000", "--no-collector.offcpu")
    cgroup.spawn("nice", WORKLOADS / "lives", "name")
    for _ in range(2):
        cgroup.spawn(WORKLOADS / "lives", "stacks")

    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda client: scrape(daemon, *client), [ALLOY, PARCA]))
    for (seconds, _), reply in zip([ALLOY, PARCA], replies):
        assert acceptable_profile(reply)[DURATION] == [pytest.approx(seconds * 1e9, rel=0.1)]

    # A small or busy host takes longer than one scrape to see so many stacks.
    def merged():
        reply = daemon.get("/debug/pprof/profile", from_="now-10m").ok()
        return b"samples are under [omitted]" in gzip.decompress(reply.body) and reply

    acceptable_profile(wait_for(merged, "too many stacks", timeout=240, interval=2))
