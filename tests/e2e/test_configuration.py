"""What a user is told of bad flags and files. tests/unit/test_config.c checks the good ones."""

import pytest

from harness.command import cpulens, refusal


@pytest.mark.parametrize(
    "flags,message",
    [
        ("--profile.windw=1s", "--profile.windw: unknown flag; did you mean --profile.window?"),
        ("--frequency 9", "did you mean --profile.frequency?"),
        ("-log.level=info", "did you mean --log.level?"),
        ("--collector.plugn x.so", "did you mean --collector.plugin?"),
        ("--no-collector.nonesuch", "--no-collector.nonesuch: unknown flag"),
        ("--zzz", "--zzz: unknown flag; cpulens --help lists them all"),
        ("stray", "stray"),
        ("--storage.path --log.level=info", "--storage.path: needs a value"),
        ("--no-storage.path", "--storage.path is not a switch"),
        ("--collector.disable-defaults=yes", '"yes" is not true or false'),
        ("--log.level=info --log.level=warn", "--log.level: given twice"),
        ("--log.level=loud", '"loud" is not debug, info, warn or error'),
        ("--profile.frequency=0", "--profile.frequency: 0 is below the minimum of 1"),
        ("--profile.frequency -5", "-5 is below the minimum of 1"),
        ("--profile.frequency=1001", "1001 is above the maximum of 1000"),
        ("--profile.frequency=19Hz", '"19Hz" is not a whole number'),
        ("--profile.window=10", '"10" is not a duration such as 10s'),
        ("--profile.window=1500ms", "1500ms is not a whole number of seconds"),
        ("--profile.window=61m", "61m is above the maximum of 1h"),
        ("--storage.retention.time=999y", "999y is too large"),
        ("--storage.retention.size=1G", '"1G" is not a size such as 512MB'),
        ("--collector.cgroup.max=0", "0 is below the minimum of 1"),
        ("--target.cgroup=", "--target.cgroup: the value is empty"),
        ("--target.cgroup=/a/../b", 'has ".."'),
        ("--target.cgroup=" + "x" * 254, "the path has 255 bytes, and the limit is 254"),
        ("--target.comm=x " * 257, "--target.comm: more than the limit of 256 values"),
        ("--web.listen-address=19747", '"19747" is not an address such as'),
        ("--web.listen-address=::1:19747", "is not an address such as"),
        ("--web.listen-address=:65536", "has no port from 1 to 65535"),
        ("--web.external-url=host:19747", "is not a URL such as"),
        ('--web.external-url=http://host/"x', "must percent-encode"),
        ("--web.external-url=http://host/?a=b", "cannot have a user, a query or a fragment"),
        ("--config.file=/nonexistent.json", "cannot read /nonexistent.json: No such file"),
        ("--config.file=/", "cannot read /: Is a directory"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_flag(flags, message):
    assert message in refusal(*flags.split())


@pytest.mark.parametrize(
    "content,message",
    [
        (b"", ":1:1: malformed JSON: the file ends too early"),
        (b'{\r\n"log": {"level": "info"\r\n', ":3:1: malformed JSON: the file ends too early"),
        (b'{\n  "log.level": "info",\n}', ":2:22: malformed JSON: a comma with nothing after it"),
        (b'{"target.comm": ["a",]}', ":1:21: malformed JSON: a comma with nothing after it"),
        (b'{\n  // why\n  "log.level": "info"}', ":2:3: malformed JSON: comments are not allowed"),
        (b'\xef\xbb\xbf{"log.level": info}', ":1:15: malformed JSON at: info}"),
        (b"{log: 1}", ":1:2: malformed JSON at: log: 1}"),
        (b'{"a": 1\n "b": 2}', ':2:2: malformed JSON at: "b": 2}'),
        (b"{}\n{}", ":2:1: malformed JSON: more text after the end"),
        (b"[]", ":1:1: the file must hold one JSON object"),
        ("{}".encode("utf-16"), ":1:1: not UTF-8 text: save the file as UTF-8"),
        (b'{"target.comm": "a\\u0000b"}', ":1:19: a string cannot hold \\u0000"),
        (b'{"log": {"levl": "info"}}', ": log.levl: unknown key; did you mean log.level?"),
        (b'{"zzz": {}}', ": zzz: unknown key; cpulens --help lists them all"),
        (b'{"log": "info"}', ": log: unknown key; did you mean log.level?"),
        (
            b'{"collector": {"zzzzzzzzz": true}}',
            ": collector.zzzzzzzzz: unknown key; cpulens --help lists them all",
        ),
        (b'{"log": {}, "log": {}}', ": log: duplicate key"),
        (b'{"target": {"comm": "a"}, "target.comm": "b"}', ": target.comm: duplicate key"),
        (b'{"profile.frequency": "19"}', ": profile.frequency: must be a number, without quotes"),
        (b'{"profile.frequency": 1.5}', ': profile.frequency: "1.5" is not a whole number'),
        (b'{"profile.frequency": 2000}', ": profile.frequency: 2000 is above the maximum of 1000"),
        (
            b'{"profile.window": 10}',
            ': profile.window: must be a string with a unit, such as "10s"',
        ),
        (b'{"storage.path": null}', ": storage.path: must be a string"),
        (b'{"target.comm": [1]}', ": target.comm: must be a string or an array of strings"),
        (b'{"web.listen-address": []}', ": web.listen-address: needs at least one value"),
        (b'{"config": {"file": "x"}}', ": config.file: works only on the command line"),
        (b" " * 2**20 + b"{}", ": larger than the limit of 1MB"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_bad_file(tmp_path, content, message):
    path = tmp_path / "cpulens.json"
    path.write_bytes(content)
    assert refusal("--config.file", path) == f"{path}{message}"


def test_help_and_version():
    result = cpulens("--help")
    assert result.returncode == 0
    for expected in ("doctor", "--profile.window=DURATION", "Default: 127.0.0.1:19747"):
        assert expected in result.stdout
    assert cpulens("--version").stdout.startswith("cpulens, version ")


def test_unknown_command():
    result = cpulens("docter")
    assert result.returncode == 2
    assert "docter: unknown command" in result.stderr
