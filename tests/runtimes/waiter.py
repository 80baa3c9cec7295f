"""Waits of each kind, beside idle threads. Each line of input plants one and prints its length."""

import ctypes
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

DELAY = 0.4
lock = threading.Lock()


def hold_lock(started):
    with lock:
        started.set()
        time.sleep(DELAY)


def hold_gil(started):
    sleep_with_the_gil = ctypes.PyDLL(None).usleep
    started.set()
    time.sleep(0.05)
    sleep_with_the_gil(int(DELAY * 1e6))


def take_lock():
    with lock:
        pass


def take_gil_back():
    time.sleep(0.1)


def plant(hold, take):
    started = threading.Event()
    threading.Thread(target=hold, args=[started]).start()
    started.wait()
    start = time.monotonic()
    take()
    print(time.monotonic() - start, flush=True)


def look_for_work():
    while True:
        threading.Event().wait(0.3)
        try:
            queue.Queue().get(timeout=0.25)
        except queue.Empty:
            pool.submit(int).result()


pool = ThreadPoolExecutor(1)
threading.Thread(target=look_for_work, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    plant(*{"lock": (hold_lock, take_lock), "gil": (hold_gil, take_gil_back)}[line.strip()])
