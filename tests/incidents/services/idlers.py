"""Python threads with nothing to do: idlers.py THREADS. It prints "ready" once all exist."""

import queue
import random
import select
import sys
import threading
import time


def wait_for_event(seconds):
    threading.Event().wait(seconds)


def wait_for_task(seconds):
    try:
        queue.Queue().get(timeout=seconds)
    except queue.Empty:
        pass


def wait_for_input(seconds):
    select.select([], [], [], seconds)


WAITS = [time.sleep, wait_for_event, wait_for_task, wait_for_input]


def idle(number):
    """Four threads in five keep to one kind of wait, and the fifth picks one each time."""
    chance = random.Random(number)
    kinds = WAITS if number % 5 == 4 else [WAITS[number % 5]]
    while True:
        chance.choice(kinds)(30 / 100 ** chance.random())


for number in range(1, int(sys.argv[1])):
    threading.Thread(target=idle, args=[number]).start()
print("ready", flush=True)
idle(0)
