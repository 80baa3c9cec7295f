"""Includes point one way, in the order of the table of layers in docs/architecture.md."""

import graphlib
import re
from pathlib import Path

from harness.paths import ROOT

SOURCES = [
    path.relative_to(ROOT)
    for folder in ("bpf", "collectors", "exporter")
    for path in sorted((ROOT / folder).rglob("*.[ch]"))
]


def layers():
    section = (
        (ROOT / "docs/architecture.md").read_text().split("\n## Layers\n")[1].split("\n## ")[0]
    )
    cells = re.findall(r"^\| (`.*?) \|", section, re.M)
    return [Path(folder) for cell in cells for folder in re.findall("`(.*?)`", cell)]


def includes(source):
    """A skeleton counts as a file of the folder that has its BPF program."""
    return map(Path, re.findall(r'^#include "(.*)"', (ROOT / source).read_text(), re.M))


def rank(order, path):
    """By the innermost folder of the table that holds it. main.c is above all."""
    found = [order.index(folder) for folder in path.parents if folder in order]
    assert found or path == Path("exporter/main.c"), f"{path} is in no layer"
    return found[0] if found else len(order)


def test_every_layer_of_the_table_exists():
    assert [folder for folder in layers() if not (ROOT / folder).is_dir()] == []


def test_each_layer_includes_only_those_before_it():
    order = layers()
    upward = [
        f"{source} includes {header}"
        for source in SOURCES
        for header in includes(source)
        if rank(order, header) > rank(order, source)
    ]
    assert not upward, "\n".join(upward)


def test_the_folders_inside_a_layer_make_no_cycle():
    graph = graphlib.TopologicalSorter()
    for source in SOURCES:
        graph.add(source.parent, *{header.parent for header in includes(source)} - {source.parent})
    graph.prepare()
