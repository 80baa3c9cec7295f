"""A real worker behind worker.h, and what binutils say of the files that it is given."""

import itertools
import json
import re
import subprocess
from pathlib import Path

from harness.paths import BUILD, CPULENS, ROOT

DRIVER = BUILD / "tests/worker/driver"
PROGRAMS = ROOT / "tests/worker/programs"


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def installed_library(name):
    return Path(run("gcc", f"-print-file-name={name}").strip()).resolve()


class Binary:
    """Read at once, so it still describes the file after that has been stripped."""

    def __init__(self, path, *nm_flags):
        self.path = path
        headers = run("readelf", "-lnW", path)
        self.build_id = "".join(re.findall(r"Build ID: (\w+)", headers))
        self.segments = [
            [int(field, 16) for field in segment]
            for segment in re.findall(r"LOAD +(\w+) (\w+) \w+ (\w+)", headers)
        ]
        self.symbols = {
            name: range(int(start, 16), int(start, 16) + int(size, 16))
            for start, size, name in re.findall(
                r"^(\w+) (\w+) [TtWw] ([^@\n]+)", run("nm", "-S", *nm_flags, path), re.M
            )
        }

    def offset(self, address):
        return next(address - at + to for to, at, size in self.segments if 0 <= address - at < size)

    def addresses(self, pattern):
        """Every byte of the first function whose symbol matches."""
        return next(span for name, span in self.symbols.items() if re.fullmatch(pattern, name))

    def offsets(self, pattern):
        return [self.offset(address) for address in self.addresses(pattern)]

    def debug_path(self, directory):
        """Where its debug file goes by build id."""
        path = directory / f".build-id/{self.build_id[:2]}/{self.build_id[2:]}.debug"
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class CallFailed(Exception):
    pass


class Worker:
    def __init__(self, debug="", urls="", limit_ms=0, idle_ms=0, program=CPULENS, via=(), **popen):
        self.keys = itertools.count(1000)
        self.driver = subprocess.Popen(
            [*via, DRIVER, program, debug, urls, str(limit_ms), str(idle_ms)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            **popen,
        )

    def send(self, file, key=None, **call):
        """Without a key, the file is one that the worker has not seen."""
        call = {"key": key or next(self.keys), "file": file, "path": file, **call}
        print(json.dumps(call, default=str), file=self.driver.stdin, flush=True)

    def receive(self):
        reply = json.loads(self.driver.stdout.readline())
        if "error" in reply:
            raise CallFailed(reply["error"])
        return reply

    def table_bytes(self, file):
        self.send(file)
        return self.receive()["table_bytes"]

    def frames(self, file, offsets, **call):
        self.send(file, offsets=offsets, **call)
        return self.receive()["frames"]

    def chains(self, file, offsets, **call):
        """The distinct chains of inlined functions, each with the innermost first."""
        frames = self.frames(file, offsets, **call)
        return {tuple(line[0] for line in frame["lines"]) for frame in frames}

    def processes(self):
        """The ids of the driver's children."""
        table = subprocess.run(["pgrep", "-P", str(self.driver.pid)], stdout=subprocess.PIPE)
        return [int(pid) for pid in table.stdout.split()]

    def status(self):
        (pid,) = self.processes()
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return {line.split(":")[0]: line.split()[1:] for line in lines}

    def stop(self):
        """A clean exit, which under the sanitizers also means no finding."""
        if self.driver.returncode is None:
            self.driver.communicate(timeout=60)
            assert self.driver.returncode == 0
