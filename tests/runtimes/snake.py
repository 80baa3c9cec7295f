"""snake.py SCENE [ARGUMENT]: Python with known stacks. A long scene prints when it is ready."""

import os
import sys
import time


def ready():
    print("ready", flush=True)


def spin(rounds):
    while rounds:
        rounds -= 1


class Sorter:
    def __init__(self):
        self.sort()

    def key(self, item):
        spin(100_000)  # the calling line
        return item

    def sort(self):
        ready()
        while True:
            sorted(range(100), key=self.key)


def chain():
    """Python calls C, which calls Python."""
    Sorter()


def compute():
    spin(100_000)  # computes


def doze():
    time.sleep(0.005)  # dozes


class Worker:
    def __init__(self):
        ready()
        while True:
            sorted([compute, doze] * 50, key=self.run)  # sorts

    def run(self, task):
        return task() or 0  # runs


def serve():
    while True:
        Worker()  # serves


def worker():
    """With free threading, only the main thread runs the bytecode that is in the code object."""
    import _thread

    _thread.start_new_thread(serve, ())
    time.sleep(3600)


def tiny(item):
    return item


def calls():
    """Much of the time goes on entering and leaving the eval loop."""
    ready()
    while True:
        sorted(range(100_000), key=tiny)


def produce():
    while True:
        yield spin(10_000)


def consume():
    sum(1 for _ in produce())


async def inner_task():
    import asyncio

    while True:
        spin(100_000)
        await asyncio.sleep(0)


async def outer_task():
    await inner_task()


def größe_λ():
    spin(-1)


def descend(depth):
    return descend(depth - 1) if depth else spin(-1)


def threads():
    import asyncio
    import threading

    sys.setrecursionlimit(2000)
    targets = (consume, größe_λ, lambda: asyncio.run(outer_task()), lambda: descend(700))
    for target in targets:
        threading.Thread(target=target).start()
    ready()


def take_briefly(lock):
    while True:
        lock.acquire(timeout=0.02)


def take_for_ever(lock):
    lock.acquire()


def locks():
    import threading

    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=take_for_ever, args=(lock,)).start()
    ready()
    take_briefly(lock)


def run_as(name):
    code = spin.__code__.replace(co_name=name, co_qualname=name)
    type(spin)(code, {})(30_000)
    return id(code)


def call_a():
    return run_as("made_for_a")


def call_b():
    return run_as("made_for_b")


def reuse():
    """Two functions that differ only in their names take turns at the same address."""
    assert any(call_a() == call_b() for _ in range(20))
    ready()
    while True:
        call_a()
        call_b()


def brief():
    end = time.process_time() + 0.03
    while time.process_time() < end:
        spin(1000)
    os._exit(0)


def fresh(path):
    """Spends its time under a copy of a library, which nobody has seen before."""
    import ctypes

    library = ctypes.PyDLL(path)
    data = bytes(20_000_000)
    for _ in range(10):
        library.crc32(0, data, len(data))
    os._exit(0)


globals()[sys.argv[1]](*sys.argv[2:])
