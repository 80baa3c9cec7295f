"""Each source of names that a file carries in itself."""

import platform
import re

import pytest

from harness.worker import PROGRAMS, Binary, installed_library, run

PRIVATE = "private_loop.*"


def test_a_frame_has_its_path_build_id_and_offset(worker, library):
    offset = library.offsets("exported")[1]
    (frame,) = worker.frames(library.path, [offset], path="/opt/libx.so")
    assert (frame["mapping"], frame["build_id"]) == ("/opt/libx.so", library.build_id)
    assert frame["offset"] == offset
    assert frame["lines"][0][:2] == ["exported", str(PROGRAMS / "library.c")]


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-pie -fuse-ld=lld", "-no-pie -fuse-ld=lld"])
def test_symbols_name_alike_with_any_linker(worker, build, flags):
    program = build(f"gcc -O2 {flags}")
    assert program.offsets("main")[0] != program.addresses("main")[0] or flags == "-pie"
    for symbol, name in {
        "main": "main",
        "__exported_alias": "exported",
        r".*exported.*\.cold": "exported",
        r"private_loop\.constprop\..*": "private_loop",
    }.items():
        assert worker.chains(program.path, program.offsets(symbol)) == {(name,)}


def test_a_stripped_function_is_named_by_its_start(worker, build, tmp_path):
    library = build("gcc -O2 -shared -fPIC -fuse-ld=lld")
    run("strip", "-o", tmp_path / "libx.so", library.path)
    private = library.offsets(PRIVATE)
    assert worker.chains(tmp_path / "libx.so", private) == {(f"libx.so+{private[0]:#x}",)}
    assert worker.chains(tmp_path / "libx.so", library.offsets("exported")) == {("exported",)}
    assert worker.chains(tmp_path / "libx.so", [1 << 40]) == {("libx.so+0x10000000000",)}


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_exported_names_need_no_section_headers(worker, build, tmp_path, style):
    library = build(f"gcc -O2 -shared -fPIC -Wl,--hash-style={style}")
    run("llvm-objcopy", "--strip-sections", library.path, tmp_path / "bare")
    for name in ["exported", "main"]:
        assert worker.chains(tmp_path / "bare", library.offsets(name)) == {(name,)}


def test_mini_debug_info(worker, library, stripped, tmp_path):
    run("objcopy", "--only-keep-debug", library.path, tmp_path / "mini")
    run("strip", "--strip-debug", tmp_path / "mini")
    run("xz", tmp_path / "mini")
    run("objcopy", f"--add-section=.gnu_debugdata={tmp_path}/mini.xz", stripped)
    assert worker.chains(stripped, library.offsets(PRIVATE)) == {("private_loop",)}


@pytest.mark.parametrize("flags", ["", "-fuse-ld=lld", "-Wl,-z,ibtplt", "-Wl,-z,now"])
def test_plt_stubs(worker, build, flags):
    if "ibt" in flags and platform.machine() != "x86_64":
        pytest.skip("only x86-64 has stubs for indirect branch tracking")
    library = build(f"gcc -O2 -shared -fPIC {flags}")
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", run("objdump", "-d", library.path), re.M)
    assert "puts@plt" in dict(stubs).values()
    for address, name in stubs:
        start = library.offset(int(address, 16))
        assert worker.chains(library.path, [start, start + 4]) == {(name,)}


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -fuse-ld=mold",
        "gcc -fuse-ld=mold -static",
        "gcc -fuse-ld=mold -fcf-protection -Wl,-z,now",
        "gcc -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt,--noinhibit-exec",
        "gcc -fuse-ld=lld -static",
        "gcc -fuse-ld=gold",
        "gcc -fcf-protection -Wl,-z,ibtplt",
        "gcc -static",
        "aarch64-linux-gnu-gcc",
        "aarch64-linux-gnu-gcc -mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt",
        "aarch64-linux-gnu-gcc -B/usr/libexec/mold",
    ],
)
def test_each_call_leads_to_a_stub_of_its_own_name(worker, tmp_path, compiler):
    """Tools do not know all these stubs, so each is found by the call that leads to it."""
    called = ["strlen", "strchr", "strspn", "strcspn", "strpbrk"]
    path = tmp_path / "program"
    source = "".join(f"void {name}(void);" for name in called)
    # A function whose address is taken gets its stub in .plt.got.
    source += "void (*volatile taken)(void); int main(void) { taken = strchr; taken = strspn;"
    source += "".join(f"{name}();" for name in called) + "}"
    run(*compiler.split(), "-w", "-fno-builtin", "-xc", "-", "-o", path, input=source)
    main = run("llvm-objdump", "--disassemble-symbols=main", path)
    stubs = re.findall(r"\t(?:callq|bl)\t0x(\w+)", main)
    assert len(stubs) == len(called)
    binary = Binary(path)
    for address, name in zip(stubs, called):
        start = binary.offset(int(address, 16))
        aliases = [{(f"{name}@plt",)}, {("index@plt",)} if name == "strchr" else None]
        assert worker.chains(path, [start, start + 4]) in aliases


def test_plt_stubs_of_arm64(worker, tmp_path):
    path = tmp_path / "libarm.so"
    compiler = "clang --target=aarch64-linux-gnu -shared -nostdlib -fuse-ld=lld -xc - -o".split()
    run(*compiler, path, input="void a(void), b(void); void f(void) { a(); b(); }")
    stubs = re.findall(r"^(\w+) <(\w+@plt)>:", run("llvm-objdump", "-d", path), re.M)
    assert len(stubs) == 2
    for address, name in stubs:
        start = Binary(path).offset(int(address, 16))
        assert worker.chains(path, list(range(start, start + 16, 4))) == {(name,)}


def lines_by_llvm(path, addresses):
    output = run("llvm-addr2line", "-afi", "-e", path, *map(hex, addresses))
    return [
        [[name, file, int(line)] for name, file, line in re.findall(r"(.+)\n(.+):(\d+).*\n", chain)]
        for chain in re.split(r"^0x\w+\n", output, flags=re.M)[1:]
    ]


@pytest.mark.parametrize(
    "compiler", ["gcc -g", "gcc -gdwarf-4", "gcc -g -gz", "gcc -g -flto", "clang -g -fuse-ld=lld"]
)
def test_inlined_frames_match_addr2line(worker, build, compiler):
    program = build(f"{compiler} -O2")
    frames = worker.frames(program.path, program.offsets(PRIVATE))
    expected = lines_by_llvm(program.path, program.addresses(PRIVATE))
    for chain in expected:
        chain[-1][0] = "private_loop"
    assert [frame["lines"] for frame in frames] == expected
    assert ["innermost", "middle", "private_loop"] in [[f[0] for f in chain] for chain in expected]


def test_inlining_is_cut_at_32_and_names_at_1024_bytes(worker, tmp_path):
    source = "volatile int sink; static inline void f0(void) { sink = 1; }\n"
    for i in range(1, 50):
        source += f"static inline void f{i}(void) {{ f{i - 1}(); }}\n"
    source += f"void {'x' * 5000}(void) {{ f49(); }}"
    run("gcc", "-O2", "-g", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "deep", input=source)
    chains = worker.chains(tmp_path / "deep", Binary(tmp_path / "deep").offsets("x+"))
    assert (*(f"f{i}" for i in range(31)), "x" * 1024) in chains


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_cxx_names_are_qualified(worker, build, compiler):
    program = build(f"{compiler} -O2 -g", "shapes.cc")
    assert (
        "geometry::(anonymous namespace)::record",
        "geometry::Square<int>::measure",
        "geometry::Square<int>::draw",
    ) in worker.chains(program.path, program.offsets(".*draw.*"))


@pytest.mark.parametrize("mangling", ["", "-Csymbol-mangling-version=v0"])
def test_rust_names_have_no_hash(worker, build, tmp_path, mangling):
    unit = build(f"/usr/bin/rustc -O -g --crate-type=lib --emit=obj {mangling}", "parser.rs")
    run("gcc", "-shared", "-o", tmp_path / "libparser.so", unit.path)
    library = Binary(tmp_path / "libparser.so")
    chains = worker.chains(library.path, library.offsets(".*scan.*"))
    assert ("parser::tokens::store", "parser::tokens::scan") in {chain[-2:] for chain in chains}


def test_stripped_go_has_names_and_lines(worker, build, tmp_path):
    program = build("go build", "counter.go")
    run("strip", "-o", tmp_path / "counter", program.path)
    frames = worker.frames(tmp_path / "counter", program.offsets(r"main\.count"))
    source = str(PROGRAMS / "counter.go")
    assert [["main.add", source, 7], ["main.count", source, 13]] in [f["lines"] for f in frames]


@pytest.mark.parametrize("debug", ["", "/usr/lib/debug"])
def test_libc_goes_by_the_names_that_callers_write(start_worker, debug):
    libc = Binary(installed_library("libc.so.6"), "-D")
    names = ["malloc", "free", "read", "puts", "clone", "pthread_mutex_lock", "__libc_start_main"]
    frames = start_worker(debug=debug).frames(libc.path, [libc.offsets(n)[8] for n in names])
    assert [frame["lines"][-1][0] for frame in frames] == names
    assert all(bool(frame["lines"][-1][2]) == bool(debug) for frame in frames)


def test_the_vdso(worker, tmp_path):
    with open("/proc/self/maps") as maps, open("/proc/self/mem", "rb", buffering=0) as memory:
        span = re.search(r"^(\w+)-(\w+) .*\[vdso]", maps.read(), re.M)
        memory.seek(int(span[1], 16))
        (tmp_path / "copy").write_bytes(memory.read(int(span[2], 16) - int(span[1], 16)))
    vdso = Binary(tmp_path / "copy", "-D")
    offsets = [vdso.offsets(".*clock_gettime")[0], 8]
    function, header = worker.frames(vdso.path, offsets, path="[vdso]")
    assert function["lines"][0][0].endswith("clock_gettime")
    assert header["lines"] == [["[vdso]+0x8", "", 0]]


def test_many_offsets_come_back_in_order(worker, library):
    offsets = list(range(5000, 0, -1))
    assert [frame["offset"] for frame in worker.frames(library.path, offsets)] == offsets
