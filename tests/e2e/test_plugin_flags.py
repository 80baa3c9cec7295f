"""A plugin's own flags work wherever the daemon's do."""

import json

import pytest

from harness.command import cpulens, refusal
from harness.plugins import only_plugins

DEFAULTS = {"count": 3, "label=": 0, "fast": 1, "max-age": 60e9, "buffer": 1024}


@pytest.fixture
def tuned(tmp_path):
    return only_plugins(tmp_path, "tuned")


def values(daemon):
    return {s.labels["key"]: s.value for s in daemon.metrics().select("tuned_level")}


def config_file(tmp_path, collector):
    path = tmp_path / "cpulens.json"
    path.write_text(json.dumps({"collector": collector}))
    return f"--config.file={path}"


def test_defaults(tuned, start_daemon):
    assert values(start_daemon(*tuned)) == DEFAULTS


def test_flags_override_the_file_and_may_come_before_the_plugin(tmp_path, tuned, start_daemon):
    settings = {"count": 4, "sensor": ["b", "a"], "max-age": "2s", "label": "x"}
    file = config_file(tmp_path, {"tuned": settings, "plugin": f"{tmp_path}/tuned.so"})
    flags = "--collector.tuned.count 5 --no-collector.tuned.fast --collector.tuned.buffer=2MB"
    assert values(start_daemon(*flags.split(), file, "--collector.disable-defaults")) == {
        "count": 5,
        "label=x": 0,
        "sensor=b": 0,
        "sensor=a": 1,
        "fast": 0,
        "max-age": 2e9,
        "buffer": 2 << 20,
    }


def test_the_file_can_be_a_pipe(tuned):
    result = cpulens(
        "--config.check", "--config.file=/dev/stdin", *tuned, input='{"collector.tuned.count": 4}'
    )
    assert result.stdout == "The configuration is valid.\n", result


def test_a_query_shares_the_file_without_the_plugin(tmp_path):
    file = config_file(tmp_path, {"tuned": {"count": 4}, "plugin": "/nonexistent.so"})
    assert cpulens("query", file, "--help").returncode == 0


def test_help_lists_them_when_the_plugin_is_named(tuned):
    text = " ".join(cpulens("--help", *tuned).stdout.split())
    for expected in (
        "--collector.tuned.count=N How many. From 1 to 9. Default: 3",
        "--collector.tuned.label=TEXT What to call it.",
        "--collector.tuned.sensor=FILE What to read. Repeatable, up to 2 times.",
        "--collector.tuned.max-age=DURATION How old. At most 1h. Default: 1m",
    ):
        assert expected in text


@pytest.mark.parametrize(
    "flags,message",
    [
        ("--collector.tuned.count=10", "--collector.tuned.count: 10 is above the maximum of 9"),
        ("--collector.tuned.count=0 --no-collector.tuned", "0 is below the minimum of 1"),
        ("--collector.tuned.count", "--collector.tuned.count: needs a value"),
        ("--collector.tuned.max-age=5", '"5" is not a duration such as 10s'),
        ("--collector.tuned.sensor=a " * 3, "more than the limit of 2 values"),
        ("--collector.tuned.cuont=1", "unknown flag; did you mean --collector.tuned.count?"),
        ("--tuned.count=1", "did you mean --collector.tuned.count?"),
        ("--collector.tuned=yes", '--collector.tuned: "yes" is not true or false'),
    ],
)
def test_bad_flag(tuned, flags, message):
    assert message in refusal(*flags.split(), *tuned)


@pytest.mark.parametrize(
    "collector,message",
    [
        ({"tuned": {"count": "4"}}, "collector.tuned.count: must be a number, without quotes"),
        ({"tuned": {"max-age": 4}}, 'must be a string with a unit, such as "1m"'),
        ({"tuned": {"max_age": "4s"}}, "unknown key; did you mean collector.tuned.max-age?"),
        ({"tuned": {"count": 4}, "tuned.count": 5}, "collector.tuned.count: duplicate key"),
        ({"other": {"depth": 1}}, "collector.other.depth: unknown key"),
        ({"other": {"depth": 1}, "plugins": ["other.so"]}, "did you mean collector.plugin?"),
    ],
)
def test_bad_file(tmp_path, tuned, collector, message):
    assert message in refusal(config_file(tmp_path, collector), *tuned)


@pytest.mark.parametrize(
    "name,cause",
    [
        ("flag_name", "--collector.flag_name.a.b: a flag's name must be lower-case letters"),
        ("flag_twice", "--collector.flag_twice.count is declared twice"),
        ("flag_type", "--collector.flag_type.count: its type is unknown"),
        ("flag_help", "--collector.flag_help.count: it needs a help text"),
        ("no_default", "--collector.no_default.count: a number needs a default"),
        ("bad_default", "the default of --collector.bad_default.count: 10 is above the maximum"),
        ("bad_limit", "--collector.bad_limit.count: a limit is not a value of its type"),
        ("text_limit", "--collector.text_limit.label: only a number can have limits"),
        ("many_counts", "--collector.many_counts.count: only a text can be repeatable"),
        ("many_flags", "it has more than the limit of 64 flags"),
    ],
)
def test_bad_declaration_is_refused(tmp_path, name, cause):
    assert f"plugin {tmp_path}/{name}.so: {cause}" in refusal(*only_plugins(tmp_path, name))
