"""Small made-up processes for the targets in node.c."""

import struct

SCRIPT, DEBUG_INFO, SCOPE, BYTECODE, BYTES, STREAM = range(200, 206)
REGEXP, BASELINE, MAGLEV, TURBOFAN = 3, 10, 11, 12
# A struct node_layout as for Node.js 24, up to its sizes of bytecodes.
LAYOUT = struct.pack("4Q6H", 0, 0, 0, 0, SCRIPT, DEBUG_INFO, SCOPE, BYTECODE, BYTES, STREAM)
LAYOUT += bytes([32, 24, 40, 60, 48, 32, 24, 64, 32, 0, 8, 52, 56, REGEXP, BASELINE])
LAYOUT += bytes([40, 64, 72, 80, 88, 1, 1, 1, 4]).ljust(13, b"\0")


def integer(value):
    return value << 32


class Heap:
    def __init__(self):
        self.bytes = bytearray(128)

    def put(self, *fields):
        """Returns their address. A number is a word."""
        address = len(self.bytes)
        for field in fields:
            self.bytes += field if isinstance(field, bytes) else struct.pack("Q", field)
        self.bytes += bytes(-len(self.bytes) % 8)
        return address

    def map(self, kind):
        return self.put(0, integer(kind)) + 1

    def new(self, kind, *fields):
        return self.put(self.map(kind), *fields) + 1

    def string(self, text):
        if text.isascii():
            return self.new(8, integer(len(text)), text.encode())
        return self.new(0, integer(len(text.encode("utf-16le")) // 2), text.encode("utf-16le"))

    def array(self, content):
        return self.new(BYTES, integer(len(content)), content)


def scene(kind):
    """One frame, in code of that kind. An optimised one has been discarded, and inlines itself."""
    heap = Heap()
    source = heap.new(5, integer(9), heap.string("a\r\nb\u2028c\nd\r"))
    file = heap.new(3, integer(12), heap.string("file:///a%20b.js"), 0)
    script = heap.new(SCRIPT, source, file, *[0] * 6)
    name = heap.new(1, integer(4), heap.string("a."), heap.string("\N{PACKAGE}"))
    scope = heap.new(SCOPE, 0, 0, 0, integer(2), 0, heap.string(""), 0, name)
    positions = heap.array(b"\x02\x08\x02\x88\x80\x80\x80\x10")
    bytecode = heap.new(BYTECODE, integer(8), 0, positions, 0, 0, 0, 0, b"\0\5\5\5\5\5\5\5")
    shared = heap.new(0xFF, bytecode, 0, scope, 0, script, 0, integer(1))
    translations = heap.array(b"\x0e\0\1\1\1\2")
    calls = heap.array(struct.pack("Qq", 4, -1))
    fields = (0, 0, 0, 0, 0, 0, heap.new(0xFF, shared), calls, integer(8), 0, 0, 0, 0)
    data = heap.new(0xFF, 0, translations, *fields)
    table = heap.array(b"\2\2\2\20") if kind == BASELINE else positions
    code = heap.new(0xFF, data, table, 0, 0, 0, integer(kind), 12)
    if kind == BASELINE:
        struct.pack_into("Q", heap.bytes, shared + 7, code)
    stream_map = heap.map(STREAM)
    heap.put(bytes((32 - len(heap.bytes)) % 64))
    start = heap.put(stream_map, code, 0, 0, b"\x90" * 12 + b"\5\1\x09") + 32
    function = heap.new(0xFF, 0, 0, 0, shared)
    sp = heap.put(0, integer(64), bytecode, 0, function, function)
    header = LAYOUT + struct.pack("4Q", script, start + 8, sp, sp + 48)
    return header + bytes(heap.bytes[len(header) :])


def node_frame():
    return [scene(kind) for kind in (REGEXP, BASELINE, MAGLEV, TURBOFAN)]


def node_script():
    return [scene(TURBOFAN)]


def node_exports():
    """A program whose table of hashes has one bucket."""
    values = {"v8dbg_TaggedSize": 8}
    values |= {"_ZN2v88internal7Version6major_E": 13, "_ZN2v88internal7Version6minor_E": 6}
    names = b"\0" + b"".join(name.encode() + b"\0" for name in values)
    heap = Heap()
    heap.put(bytes(64))
    symbols, hashes = [bytes(24)], []
    for name, value in values.items():
        offset = names.index(name.encode())
        symbols.append(struct.pack("IBBHQQ", offset, 0, 0, 1, heap.put(value), 4))
        hashes.append(5381)
        for byte in name.encode():
            hashes[-1] = (hashes[-1] * 33 + byte) % 2**32
    chain = [each & ~1 for each in hashes[:-1]] + [hashes[-1] | 1]
    table = heap.put(struct.pack(f"5I{len(chain)}I", 1, 1, 0, 0, 1, *chain))
    dynamic = heap.put(0x6FFFFEF5, table, 6, heap.put(*symbols), 5, heap.put(names), 0, 0)
    header = b"\x7fELF".ljust(32, b"\0") + struct.pack("Q16xH6x", 64, 2)
    header += struct.pack("2I6Q", 1, 7, 0, 0, 0, 256, 512, 0)
    header += struct.pack("2I6Q", 2, 6, 0, dynamic, 0, 0, 0, 0)
    return [header + bytes(heap.bytes[len(header) :])]
