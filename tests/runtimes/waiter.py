"""Waits of each kind, beside idle threads. Each line of input plants one, and prints its length
and the id of the thread that caused it.
"""

import ctypes
import gc
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

DELAY = 0.4
lock = threading.Lock()
shared = [int(DELAY * 1e6)]
sleep_with_the_gil = ctypes.PyDLL(None).usleep


def hold_lock(started):
    with lock:
        started.set()
        time.sleep(DELAY)


def hold_gil(started):
    started.set()
    time.sleep(0.05)
    sleep_with_the_gil(int(DELAY * 1e6))


def compute_with_gil(started):
    started.set()
    time.sleep(0.05)
    sum(range(30_000_000))
    time.sleep(1)  # The last waits of a thread that has exited are forgotten.


def hold_list(started):
    """With free threading, a list is locked while it is sorted."""
    shared.sort(key=lambda microseconds: started.set() or sleep_with_the_gil(microseconds))


def take_list():
    shared.copy()


def collect_garbage():
    """With free threading this stops all threads, and waits for one that does not stop."""
    time.sleep(0.1)
    gc.collect()


def hold_up_a_collection(started):
    threading.Thread(target=collect_garbage).start()
    started.set()
    sleep_with_the_gil(int(2 * DELAY * 1e6))


def resume_in_a_pause():
    time.sleep(DELAY)


def take_lock():
    with lock:
        pass


def take_gil_back():
    time.sleep(0.1)


def plant(hold, take):
    started = threading.Event()
    holder = threading.Thread(target=hold, args=[started])
    holder.start()
    started.wait()
    start = time.monotonic()
    take()
    print(time.monotonic() - start, holder.native_id, flush=True)


def look_for_work():
    while True:
        threading.Event().wait(0.3)
        try:
            queue.Queue().get(timeout=0.25)
        except queue.Empty:
            pool.submit(int).result()


PLANTS = {
    "lock": (hold_lock, take_lock),
    "gil": (hold_gil, take_gil_back),
    "busy": (compute_with_gil, take_gil_back),
    "object": (hold_list, take_list),
    "gc": (hold_up_a_collection, resume_in_a_pause),
}
pool = ThreadPoolExecutor(1)
threading.Thread(target=look_for_work, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    plant(*PLANTS[line.strip()])
