"""The committed dashboards, and Grafana's own code to interpret them."""

import json
import os
import subprocess

from harness.paths import ROOT

NODE_MODULES = ROOT / "build/node/node_modules"
FILES = sorted((ROOT / "dashboards/grafana").glob("*.json"))
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in FILES}


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


class Grafana:
    """Use it in a `with`. Calling it runs one of the `calls` in grafana.cjs."""

    def __enter__(self):
        self.node = subprocess.Popen(
            ["node", ROOT / "tests/dashboards/grafana.cjs"],
            env={**os.environ, "NODE_PATH": str(NODE_MODULES)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *exception):
        self.node.communicate()

    def __call__(self, name, *parameters):
        print(json.dumps([name, *parameters]), file=self.node.stdin, flush=True)
        return json.loads(self.node.stdout.readline())
