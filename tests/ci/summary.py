"""summary.py FAILED_STEPS REPORT...

Ends CI's output. It reads pytest's JUnit reports, prints the tables that tests have recorded, the
skips and the failures, and then the counts. An unexpected skip or a missing report is a failure.
"""

import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

EXPECTED_SKIPS = Path(__file__).with_name("expected_skips.txt")


def expected_reasons(report):
    lines = [line for line in EXPECTED_SKIPS.read_text().splitlines() if line and line[0] != "#"]
    if report.parent.name == "sanitize":
        return {line.removeprefix("sanitizers: ") for line in lines}
    return {line for line in lines if not line.startswith("sanitizers: ")}


class Summary:
    def __init__(self):
        self.passed, self.skips, self.failures, self.tables = 0, Counter(), [], []

    def add_report(self, report):
        try:
            cases = ElementTree.parse(report).findall(".//testcase")
        except (OSError, ElementTree.ParseError):
            cases = []
        if not cases:
            self.failures.append(f"{report}: no test was reported")
        expected = expected_reasons(report)
        for case in cases:
            self.add_case(case, f"{report}: {case.get('classname')}.{case.get('name')}", expected)

    def add_case(self, case, name, expected):
        self.tables += [table.get("value") for table in case.iterfind("*/property[@name='table']")]
        skip = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            self.failures.append(name)
        elif skip is None:
            self.passed += 1
        elif skip.get("message") in expected:
            self.skips[skip.get("message")] += 1
        else:
            self.failures.append(f"{name}: unexpected skip: {skip.get('message')}")


def main(failed_steps, *reports):
    summary = Summary()
    for report in reports:
        summary.add_report(Path(report))
    for table in summary.tables:
        print(table, end="\n\n")
    for reason, count in summary.skips.most_common():
        print(f"skipped {count}: {reason}")
    for failure in summary.failures:
        print(f"FAILED {failure}")

    # A failed test also fails its step, so steps count only when nothing else has failed.
    failed = len(summary.failures) or int(failed_steps)
    print(f"{summary.passed} passed, {failed} failed, {summary.skips.total()} skipped")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
