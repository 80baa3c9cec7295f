"""Puts `cpulens reference TOPIC` between the markers of the manual's pages."""

import re
import subprocess

from harness.paths import CPULENS, ROOT

PAGES = [ROOT / "docs/configuration.md", ROOT / "docs/metrics.md"]
SECTION = re.compile(r"(<!-- `make docs` writes the (\w+) here -->\n).*?(<!-- end -->\n)", re.S)


def refreshed(page):
    def section(match):
        reference = subprocess.check_output([CPULENS, "reference", match[2]], text=True)
        return f"{match[1]}\n{reference}\n{match[3]}"

    text, count = SECTION.subn(section, page.read_text())
    assert count, f"{page} has lost its markers"
    return text


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page))
