"""Random series come back unchanged from parsers that share no code with the writers."""

import math
import random
import struct
import subprocess
from collections import namedtuple
from itertools import accumulate

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness.metrics import Metrics
from harness.paths import BUILD

TEXT, OPENMETRICS, PROTOBUF = range(3)
COUNTER, GAUGE, HISTOGRAM = range(3)
NAMES = ["c_total", "g", "h"]
BOUNDS = [4.0**power for power in range(-8, 3)] + [math.inf]
FINE_EXPONENTS = range(-20, 24)
PIECES = [c.encode() for c in '\\"\n\r\t {}=,#nx\x01\x7fé漢🙂'] + [b"\xff", b"} 1 # {"]

Series = namedtuple("Series", "kind labels value buckets exemplar_ms exemplar_value")
seeded = pytest.mark.parametrize("seed", range(4))


def random_text(rng):
    return b"".join(rng.choices(PIECES, k=rng.randrange(8)))


def random_amount(rng):
    any_double = struct.unpack("d", struct.pack("Q", rng.randrange(0x7FF << 52)))[0]
    decimal = rng.getrandbits(rng.randrange(1, 65)) / 10 ** rng.randrange(10)
    return rng.choice([any_double, decimal, decimal, 0.0])


def random_series(rng, number):
    kind = rng.choice([COUNTER, GAUGE] * 4 + [HISTOGRAM])
    value = random_amount(rng)
    if kind == GAUGE:
        value = rng.choice([value, value, -value, -value, math.inf, -math.inf, math.nan])
    return Series(
        kind,
        (random_text(rng), b"%d:%s" % (number, random_text(rng))),
        value,
        [rng.choice([0, 0, 1, rng.getrandbits(40)]) for _ in FINE_EXPONENTS],
        rng.choice([0, rng.randrange(1, 2**42)]) if kind != GAUGE else 0,
        2 ** rng.uniform(-20, 8),
    )


def expose(seed, exposition_format):
    """Returns the series, their help, and what was written."""
    rng = random.Random(seed)
    series = [random_series(rng, number) for number in range(200)]
    about = 'Has \\n, "quotes"\nand é.'
    records = b"".join(
        struct.pack("Q64s64sd44Qqd", s.kind, *s.labels, s.value, *s.buckets, *s[-2:])
        for s in series
    )
    command = [BUILD / "tests/properties/expose", str(exposition_format), about]
    return series, about, subprocess.check_output(command, input=records)


def labels_of(series):
    return dict(zip("ab", (label.decode(errors="replace") for label in series.labels)))


def count_up_to(series, bound):
    return sum(n for n, power in zip(series.buckets, FINE_EXPONENTS) if 2.0**power <= bound)


def sample(name, labels, value, exemplar=None):
    """In a form that compares, even if the value is NaN."""
    return name, labels["a"], labels["b"], float(labels.get("le", 0)), repr(value + 0.0), exemplar


def expected_samples(all_series, with_exemplars):
    for series in sorted(all_series, key=lambda series: series.kind):
        labels, exemplar = labels_of(series), None
        if with_exemplars and series.exemplar_ms:
            exemplar = ({"profile_id": "an-id"}, series.exemplar_value, series.exemplar_ms)
        if series.kind != HISTOGRAM:
            yield sample(NAMES[series.kind], labels, series.value, exemplar)
            continue
        lead = min(bound for bound in BOUNDS if series.exemplar_value <= bound)
        for le in BOUNDS:
            count = count_up_to(series, le)
            yield sample("h_bucket", {**labels, "le": le}, count, exemplar if le == lead else None)
        yield sample("h_sum", labels, series.value)
        yield sample("h_count", labels, sum(series.buckets))


@seeded
def test_text(seed):
    series, _, written = expose(seed, TEXT)
    parsed = [sample(s.name, s.labels, s.value) for s in Metrics(written.decode()).series]
    assert parsed == list(expected_samples(series, with_exemplars=False))


@seeded
def test_openmetrics(seed):
    series, about, written = expose(seed, OPENMETRICS)
    parsed = []
    for family in text_string_to_metric_families(written.decode()):
        assert family.documentation == about
        for name, labels, value, _, e in family.samples:
            exemplar = e and (e.labels, e.value, round(float(e.timestamp) * 1000))
            parsed.append(sample(name, labels, value, exemplar))
    assert parsed == list(expected_samples(series, with_exemplars=True))


def varint(stream):
    byte = next(stream)
    return byte if byte < 0x80 else byte - 0x80 + (varint(stream) << 7)


def take(stream, size):
    return bytes(next(stream) for _ in range(size))


def fields(message):
    """A protobuf message's values by field number. Those of 64 bits are taken for doubles."""
    stream, found = iter(message), {}
    while stream.__length_hint__():
        number, wire_type = divmod(varint(stream), 8)
        value = struct.unpack("<d", take(stream, 8))[0] if wire_type == 1 else varint(stream)
        found.setdefault(number, []).append(take(stream, value) if wire_type == 2 else value)
    return found


def decode_labels(message):
    return {pair[1][0].decode(): pair[2][0].decode() for pair in map(fields, message[1])}


def decode_exemplar(encoded):
    if not encoded:
        return None
    exemplar = fields(encoded[0])
    time = fields(exemplar[3][0])
    return decode_labels(exemplar), exemplar[2][0], time[1][0] * 1000 + time[2][0] / 1e6


def decode_metric(name, metric):
    labels = decode_labels(metric)
    body = fields(metric[{"g": 2, "c_total": 3, "h": 7}[name]][0])
    if name != "h":
        yield sample(name, labels, body[1][0], decode_exemplar(body.get(2)))
        return
    for bucket in map(fields, body[3]):
        with_bound = {**labels, "le": bucket[2][0]}
        yield sample("h_bucket", with_bound, bucket[1][0], decode_exemplar(bucket.get(3)))
    yield sample("h_sum", labels, body[2][0])
    yield sample("h_count", labels, body[1][0])


def decode_native_buckets(metric):
    histogram = fields(metric[7][0])
    first, *deltas = (n >> 1 ^ -(n & 1) for n in fields(histogram[12][0])[1] + histogram[13])
    counts = dict(enumerate(accumulate(deltas), first)) | {FINE_EXPONENTS[0]: histogram[7][0]}
    return [counts.get(power, 0) for power in FINE_EXPONENTS]


@seeded
def test_protobuf(seed):
    series, about, written = expose(seed, PROTOBUF)
    stream, parsed = iter(written), []
    for name in NAMES:
        family = fields(take(stream, varint(stream)))
        assert family[1] + family[2] == [name.encode(), about.encode()]
        metrics = [fields(metric) for metric in family[4]]
        parsed += [each for metric in metrics for each in decode_metric(name, metric)]
    assert not list(stream)
    assert parsed == list(expected_samples(series, with_exemplars=True))
    native = [decode_native_buckets(metric) for metric in metrics]
    assert native == [s.buckets for s in series if s.kind == HISTOGRAM]
