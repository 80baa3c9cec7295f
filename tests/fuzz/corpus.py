"""The inputs from which each target starts: those in seeds/NAME.txt, and those made here."""

import ctypes
import random
import re
import struct
import subprocess
import tempfile
from functools import cache, reduce
from pathlib import Path

from fuzz import node_seeds
from harness.paths import ROOT

SEEDS = ROOT / "tests/fuzz/seeds"
LIBRARY = "tests/worker/programs/library.c"
SHAPES = "tests/workloads/shapes.c"
ARM64 = "aarch64-linux-gnu-"

# With no padding and no start files, most bytes are ones that a parser reads.
SMALL = "-O2 -shared -fPIC -nostdlib -z noseparate-code -z norelro -z max-page-size=16"


@cache
def built(script):
    """The file `out` that a shell command leaves. It is the same wherever the sources are."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "tests").symlink_to(ROOT / "tests")
        script = script.replace("SMALL", f"{SMALL} -ffile-prefix-map={directory}=.")
        subprocess.run(script, shell=True, cwd=directory, check=True)
        return Path(directory, "out").read_bytes()


def cfi():
    no_tables = "-fno-asynchronous-unwind-tables -fno-unwind-tables"
    return [
        built(f"gcc SMALL -s -e main -o out {LIBRARY}"),
        built(f"gcc SMALL -s -e main -D_GNU_SOURCE -o out {SHAPES}"),
        built(f"gcc SMALL -e main -fuse-ld=lld -g1 -gz {no_tables} -o out {LIBRARY}"),
        built(f"{ARM64}gcc SMALL -e main -mbranch-protection=standard -o out {LIBRARY}"),
    ]


def pclntab():
    source = "tests/fuzz/seeds/pclntab.S"
    return [
        built(f"gcc SMALL -s -DMAGIC=0xfffffff0 -Wl,-Ttext=0x400,-e,0x400 -o out {source}"),
        built(f"{ARM64}gcc SMALL -s -DMAGIC=0xfffffff1 -Wl,-Ttext=0x400,-e,0x400 -o out {source}"),
    ]


def inference():
    codes = [
        built(f"{to}gcc SMALL -D_GNU_SOURCE {SHAPES} && {to}objcopy -Obinary -j.text a.out out")
        for to in ("", ARM64)
    ]
    return [code[at : at + 512] for code in codes for at in range(0, len(code), 512)]


def walk():
    """For each kind of rule, a table that has it everywhere, a stack that recurses, registers."""
    pc, stack_at = 0x10010, 192
    header = struct.pack("<III52x", 1, 1, 2)
    rows = struct.pack("<I15H15H", 0, 0, 0x100, *[0xFFFF] * 13, 0, 1, *[0] * 13)
    stack = b"".join(struct.pack("<QQ", stack_at + 16 * i, pc) for i in range(1, 40))
    registers = struct.pack("<33Q", pc, *[stack_at] * 32)
    rules = [
        struct.pack("<BBhi4B4x4i", kind, 7, 0, 16, 1, 1, 0, 0, -8, -16, 0, 0) for kind in range(11)
    ]
    return [header + rows + rule + rules[2] + stack + registers for rule in rules]


def names():
    """The last three link to a debug file, to a supplement, and to their own packed symbols."""
    build_id = "-Wl,--build-id=0x41424344"
    cxx = "tests/worker/programs/shapes.cc"
    add = "&& objcopy --add-section"
    return [
        built(f"gcc SMALL -g -o out {LIBRARY}"),
        built(f"clang SMALL -gdwarf-5 -ffunction-sections -o out {cxx}"),
        built(f"{ARM64}gcc SMALL -gdwarf-4 -gz -o out {LIBRARY}"),
        built(f"gcc SMALL {LIBRARY} && llvm-objcopy --strip-sections a.out out"),
        built(f"gcc SMALL {LIBRARY} && objcopy --add-gnu-debuglink=a.out a.out out"),
        built(
            f"gcc SMALL -g {build_id} {cxx} && printf 'a\\0ABCD' >link"
            f" {add} .gnu_debugaltlink=link a.out out"
        ),
        built(f"gcc SMALL {LIBRARY} && xz -k a.out {add} .gnu_debugdata=a.out.xz -S a.out out"),
    ]


def interpreter():
    fixed = [
        built(f"{to}gcc SMALL -s -o out tests/fuzz/seeds/{name}.S")
        for name in ("cpython", "php", "perl")
        for to in ("", ARM64)
    ]
    names = ("cpython_described", "ruby")
    return fixed + [built(f"gcc SMALL -s -o out tests/fuzz/seeds/{name}.S") for name in names]


def python_walk():
    """A layout of 3.14; from 0x100 a thread, two frames, a code object, and a string twice."""
    layout = (14, 0, 8, 0, 8, 8, 0, 0, 8, 0, 16, 24, 3, 0, 20, 40, 8, 8, 16, 24, 32, 48, 0)
    layout += (0, 16, 0, 8, 16, 16, 2, 32, 64)
    thread = (0x108, 0x118, 0, 0x128, 0)
    frames = (0x168 | 1, 0x148, 0x198, 0, 0, 0, 0, 3)
    code = (0x77, 0x198, 0x1B0, 1, 0x198, 0)
    memory = struct.pack("<25Q", *thread, *frames, *code, *(2, 0x64, 0x6180) * 2)
    return [struct.pack("<2Q32H", 0x100, 0x77, *layout).ljust(0x100, b"\0") + memory]


def ready_to_run():
    return [built("gcc -c tests/fuzz/seeds/ready_to_run.S && objcopy -Obinary -j.text *.o out")]


def coreclr():
    return [built("x86_64-linux-gnu-gcc SMALL -s -o out tests/fuzz/seeds/coreclr.S")]


def thread_context():
    library = "-D_GNU_SOURCE -I. tests/cluster/context_library.c -s -o out -z max-page-size=16"
    return [built(f"gcc SMALL -mtls-dialect={dialect} {library}") for dialect in ("gnu", "gnu2")]


def java_tables():
    """A library that is mapped at 0, and whose three tables are one: an entry, and then the end."""
    members = {"TypeName": 0, "Name": 0, "FieldName": 8, "TypeString": 0, "Size": 16, "Offset": 16}
    exports = {table: 0x40 + 56 + 64 for table in ("Structs", "Types", "IntConstants")}
    for entry in ("Struct", "Type", "IntConstant"):
        exports[f"{entry}EntryArrayStride"] = 24
        exports |= {f"{entry}Entry{name}Offset": offset for name, offset in members.items()}
    texts_at = exports["Types"] + 48
    texts = b"Method\0_constMethod\0".ljust(24, b"\0")
    values_at = texts_at + len(texts)
    symbols_at = values_at + 8 * len(exports)
    # The table of hashes has one bucket, whose chain begins after the null symbol.
    symbols, names, hashes = bytes(24), b"", struct.pack("<5I", 1, 1, 0, 0, 1)
    for number, name in enumerate(exports):
        digest = reduce(lambda digest, byte: digest * 33 + byte, f"gHotSpotVM{name}".encode(), 5381)
        hashes += struct.pack("<I", digest & 0xFFFFFFFE)
        symbols += struct.pack("<IBxHQQ", len(names), 0x11, 1, values_at + 8 * number, 8)
        names += f"gHotSpotVM{name}\0".encode()
    header = b"\x7fELF" + struct.pack("<28xQ16xH6x", 0x40, 1)
    segment = struct.pack("<I12xQ32x", 2, 0x40 + 56)
    names_at = symbols_at + len(symbols)
    dynamic = struct.pack("<6Q16x", 6, symbols_at, 5, names_at, 0x6FFFFEF5, names_at + len(names))
    table = struct.pack("<3Q24x", texts_at, texts_at + 7, 8)
    values = struct.pack(f"<{len(exports)}Q", *exports.values())
    return [header + segment + dynamic + table + texts + values + symbols + names + hashes]


def java_counters():
    """A block of counters at address 1, which has one."""
    prologue = struct.pack("<4s4BIIQII", b"\xca\xfe\xc0\xc0", 1, 2, 0, 1, 0, 0, 0, 32, 1)
    entry = struct.pack("<3I4BI28sQ", 56, 20, 0, ord("J"), 1, 4, 2, 48, b"sun.rt.safepoints", 7)
    return [b"\0" + prologue + entry]


def java_threads():
    """A layout, and one thread whose object, name and array of bytes are all at 0x100."""
    offsets = (0, 0, 0x30, 8, 8, 16, 0, 0, 0x38, 0, 0, 0, 0, 0)
    layout = struct.pack("<Q14H4xQ4B6H", 0x108, *offsets, 0, 0, 0, 0, 0, 16, 24, 8, 0x38, 8, 0x38)
    return [layout.ljust(0x100, b"\0") + struct.pack("<3Q40s", 0, 0x100, 4, b"main")]


def java_frame():
    """Small numbers everywhere, with the address in the interpreter or in a heap of code."""
    seeds = []
    for seed in range(24):
        chance = random.Random(seed)
        image = bytearray(chance.choice([0, 0, 0, chance.randrange(16)]) for _ in range(1024))
        heap, interpreter = (0, 4096, 700), (0, 4096 * (seed % 2))
        struct.pack_into("<3Q", image, 8, *heap)
        struct.pack_into("<2Q", image, 104, *interpreter)
        struct.pack_into("<9Q", image, 320, 64, *[800] * 6, 900, 800)
        seeds.append(bytes(image))
    return seeds


def message(kind, body_type, body):
    """As a worker sends it. `body` is in GVariant's text form."""
    glib = ctypes.CDLL("libglib-2.0.so.0")
    glib.g_variant_parse.restype = glib.g_variant_get_data.restype = ctypes.c_void_p
    value = ctypes.c_void_p(glib.g_variant_parse(body_type, body.encode(), None, None, None))
    data = ctypes.string_at(glib.g_variant_get_data(value), glib.g_variant_get_size(value))
    header = (ROOT / "exporter/worker/message.h").read_text()
    kinds = re.findall(r"^\tMESSAGE_(\w+),", header, re.M)
    return struct.pack("<II", kinds.index(kind), len(data)) + data


def replies():
    texts = list(b"inner\0a.h\0outer\0")
    lines = "[(16, 0, 0, 6, 1, 1), (16, 0, 10, 6, 2, 1), (32, 1, 5, 5, 0, 0)]"
    named = message("REPLY", b"(ayaya(tuuuuu))", f"(b'abcd', {texts}, {lines})")
    query = message("QUERY", b"(bbayay)", "(false, false, b'abcd', b'a.debug')")
    table = message("REPLY", b"ay", str(list(walk()[0][:192])))
    functions = message("REPLY", b"a(tt)", "[(16, 8)]")
    jit = message("REPLY", b"a(ayayu)", "[(b'total', b'a.js', 1)]")
    found = message("REPLY", b"(ayay(uayay))", f"({[1] * 128}, b'', (4, [1], b''))")
    methods = message("REPLY", b"aay", "[b'Cart.Add']")
    failed = message("FAILED", b"ay", "b'why'")
    return [named, query + named, table, functions, jit, found, methods, failed]


MADE = {
    make.__name__: make for make in (cfi, pclntab, inference, walk, names, interpreter, replies)
} | {make.__name__: make for make in (java_tables, java_counters, java_threads, java_frame)}
MADE |= {name: getattr(node_seeds, name) for name in ("node_exports", "node_script", "node_frame")}
MADE["go_layout"] = pclntab
# The rate, the list, and a bucket with two frames.
MADE["go_heap"] = lambda *_: [
    struct.pack("<26H", 512, 16, 0, 0, 1, 0, 8, 2, 0x110, 0x120, 3, 1, 24, 8, *[0] * 12)
]
MADE |= {make.__name__: make for make in (python_walk, ready_to_run, coreclr, thread_context)}


def seeds(target):
    """In a text file, a line of one % parts the seeds, and \\xNN is a byte."""
    if target in MADE:
        return MADE[target]()
    text = (SEEDS / f"{target}.txt").read_bytes().removesuffix(b"\n")
    text = re.sub(rb"\\x([0-9a-f]{2})", lambda match: bytes.fromhex(match[1].decode()), text)
    return text.split(b"\n%\n")
