"""Plants the incidents, prints what was found, and leaves the host running until Ctrl-C."""

import signal
from contextlib import suppress

from incidents.host import running_host
from incidents.run import ROUNDS, Run
from incidents.verdicts import find_misses, table, why_misattributed

signal.signal(signal.SIGTERM, signal.default_int_handler)
with suppress(KeyboardInterrupt), running_host() as host:
    print(f"{host.daemon.url}/ui and {host.daemon.url}/api/v1/stalls show {host.cgroup.path}.")
    print(f"The logs are in {host.directory}. Planting {ROUNDS} rounds of incidents.")
    run = Run(host).play()
    print(table(run, find_misses(run)))
    print(table(run, find_misses(run, why_misattributed), "cause"))
    print("The host runs on, with its steady load, until Ctrl-C.")
    signal.pause()
