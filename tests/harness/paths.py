"""Where the sources and the built programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("CPULENS_BUILD", "build")
CPULENS = BUILD / "cpulens"
WORKLOADS = ROOT / os.environ.get("CPULENS_WORKLOADS", "build/workloads")
SANITIZED = BUILD.name == "sanitize"
