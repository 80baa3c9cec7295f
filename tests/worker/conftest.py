from contextlib import ExitStack
from functools import cache

import pytest

from harness.worker import PROGRAMS, Binary, Worker, run


@pytest.fixture
def start_worker():
    with ExitStack() as running:

        def start(**options):
            worker = Worker(**options)
            running.callback(worker.stop)
            return worker

        yield start


@pytest.fixture
def worker(start_worker):
    return start_worker()


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compiles one of the programs, once for each command. Tests must not change the result."""

    @cache
    def compile_program(command, source="library.c"):
        path = tmp_path_factory.mktemp("built") / "libx.so"
        run(*command.split(), "-o", path, PROGRAMS / source)
        return Binary(path)

    return compile_program


@pytest.fixture
def library(build):
    return build("gcc -O2 -g -shared -fPIC")


@pytest.fixture
def stripped(library, tmp_path):
    run("strip", "-o", tmp_path / "libx.so", library.path)
    return tmp_path / "libx.so"
