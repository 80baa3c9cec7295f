"""Every page, anchor and source path that the manual names exists."""

import re

import pytest

from harness.paths import ROOT

MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = ["bpf", "collectors", "dashboards", "exporter", "packaging", "tests"]

each_page = pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def resolves(link, page):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


@each_page
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(link, page)] == []


@each_page
def test_source_paths_exist(page):
    paths = re.findall(rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)})/[\w/.-]*[\w/]", page.read_text())
    placeholder = re.compile(r"/[A-Z]+\b")  # as in tests/benchmarks/FILE

    assert [p for p in paths if not placeholder.search(p) and not (ROOT / p).exists()] == []


def test_readme_lists_every_page():
    readme, *pages = MANUAL
    listed = {ROOT / link.partition("#")[0] for link in links(readme)}

    assert [page.name for page in pages if page not in listed] == []


def test_sources_name_pages_that_exist():
    files = [f for folder in FOLDERS for f in (ROOT / folder).rglob("*") if f.is_file()]
    named = [
        (str(file.relative_to(ROOT)), link.decode())
        for file in files
        for link in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    ]

    assert named
    assert [(file, link) for file, link in named if not resolves(link, MANUAL[0])] == []
