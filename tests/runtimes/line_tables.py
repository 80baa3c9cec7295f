"""Prints, for each function of a large module, the input of lines.c and CPython's own answer."""

import argparse
import dis
import sys


def lines_of(code):
    """One for each instruction."""
    if hasattr(code, "co_lines"):
        return [line or 0 for start, end, line in code.co_lines() for _ in range(start, end, 2)]
    starts = dict(dis.findlinestarts(code))
    return [starts[max(s for s in starts if s <= at)] for at in range(0, len(code.co_code), 2)]


def show(code):
    minor, lines = sys.version_info.minor, lines_of(code)
    table = code.co_lnotab if minor == 9 else code.co_linetable
    print(f"{minor} {code.co_firstlineno} x{table.hex()} {len(lines)}|{' '.join(map(str, lines))}")
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            show(constant)


with open(argparse.__file__) as source:
    show(compile(source.read(), "argparse.py", "exec"))
