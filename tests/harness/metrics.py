"""Reads the two text formats of /metrics."""

import re
from dataclasses import dataclass

LABEL = r'(\w+)="((?:[^"\\]|\\.)*)"'
LABELS = r'(?:\{((?:\w+="(?:[^"\\]|\\.)*",?)*)\})?'
LINE = re.compile(rf"([\w:]+){LABELS} (\S+)(?: # {LABELS} (\S+) (\S+))?")


@dataclass
class Exemplar:
    labels: dict
    value: float
    timestamp: float


@dataclass
class Series:
    name: str
    labels: dict
    value: float
    exemplar: Exemplar | None


def parse_labels(text):
    return {
        name: re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], value)
        for name, value in re.findall(LABEL, text or "")
    }


class Metrics:
    def __init__(self, text):
        self.text = text
        self.series = []
        for line in text.split("\n"):
            if not line or line.startswith("#"):
                continue
            match = LINE.fullmatch(line)
            assert match, f"not a series: {line}"
            name, labels, value, *tail = match.groups()
            exemplar = tail[1] and Exemplar(parse_labels(tail[0]), float(tail[1]), float(tail[2]))
            self.series.append(Series(name, parse_labels(labels), float(value), exemplar))

    def select(self, name, **labels):
        return [s for s in self.series if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        """The value of the one series that matches, or None if it is absent."""
        found = self.select(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def total(self, name, **labels):
        return sum(s.value for s in self.select(name, **labels))

    def exemplars(self, name, **labels):
        return [s for s in self.select(name, **labels) if s.exemplar]
