"""One host with all the services, each in a child of one cgroup.

To add an incident, add it to its service's `incidents`. To add a service, list it in SERVICES.
"""

import subprocess
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness.cgroup import Cgroup
from harness.daemon import Daemon
from incidents import contention
from incidents.applications import Basket, Catalog, Feed, Orders, Prices, Storefront, Upstream
from incidents.gophers import Dispatch
from incidents.idlers import NativeIdlers, PythonIdlers
from incidents.jvms import FullWarehouse, LockingWarehouse
from incidents.node import Quotes
from incidents.parts import Service, python
from incidents.scripting import Cart, Rooms, Tickets
from incidents.servers import Billing, Nginx, Postgres, Redis, Sessions

WINDOW = 10  # The daemon's default, which the harness would replace.


class Clients(Service):
    """The other services start their clients here."""

    name = "clients"
    idle = r"nanosleep|\bselect\b|fgets"  # between two requests, or psql at its prompt

    def start(self):
        pass


# In the order in which they start.
SERVICES = (
    *(Clients, NativeIdlers, PythonIdlers),
    *(Redis, Postgres, Billing),
    *(Sessions, Basket, Nginx, Storefront),
    *(Upstream, Prices, Catalog, Orders, Feed),
    *(LockingWarehouse, FullWarehouse),
    Quotes,
    Dispatch,
    *(contention.ComputingLedger, contention.SleepingLedger, contention.FlushingLedger),
    *(contention.Convoy, contention.Pools, contention.Batch, contention.Market, contention.Limited),
    *(Cart, Tickets, Rooms),
)
# Java, Go, Node.js and Python, with PostgreSQL, Redis and nginx.
TYPICAL_SERVICES = (
    *(Clients, Redis, Postgres, Billing, Sessions, Basket, Nginx, Storefront),
    *(Upstream, Orders, Feed, LockingWarehouse, Quotes, Dispatch),
)
INCIDENTS = [incident for service in SERVICES for incident in service.incidents]


class Host:
    def __init__(self, cgroup, directory, services):
        self.cgroup, self.directory = cgroup, directory
        self.log_path = directory / "services.log"
        self.services = {service.name: service(self) for service in services}
        self.clients = self.services["clients"].cgroup
        self.daemon = None

    def folder(self, name):
        (self.directory / name).mkdir()
        return self.directory / name

    def spawn(self, cgroup, *command, **popen):
        with open(self.log_path, "ab") as log:
            return cgroup.spawn(*command, **{"stdout": subprocess.DEVNULL, "stderr": log, **popen})

    def load(self, port, per_second, mode, *requests):
        self.spawn(self.clients, *python("client.py"), port, per_second, mode, *requests)

    def service_of(self, cgroup_path):
        return self.services[Path(cgroup_path).name]

    def check_running(self):
        for service in self.services.values():
            for process in service.cgroup.processes:
                assert process.poll() is None, f"{process.args}:\n{self.log_path.read_text()}"


@contextmanager
def running_services(services):
    """A host with no daemon yet."""
    with ExitStack() as stack:
        # Unlike pytest's own, a directory that PostgreSQL's and nginx's users can reach.
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="incidents-")))
        directory.chmod(0o755)
        cgroup = Cgroup(f"/cpulens-test-{uuid.uuid4().hex[:8]}")
        stack.callback(cgroup.remove)
        cgroup.favour()
        host = Host(cgroup, directory, services)
        for service in host.services.values():
            service.start()
        yield host


@contextmanager
def running_host():
    """The daemon starts last, so that it meets waits in progress."""
    with running_services(SERVICES) as host, ExitStack() as stack:
        flags = [f"--target.cgroup={host.cgroup.path}", f"--profile.window={WINDOW}s"]
        flags.append(f"--storage.path={host.directory / 'history'}")
        host.daemon = Daemon(flags, host.directory / "daemon.log")
        stack.callback(host.daemon.stop)
        host.daemon.wait_ready()
        yield host
