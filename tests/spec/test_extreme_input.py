"""Odd YAML and huge input, by each way in: a short message that names the cause, and no traceback."""

import datetime

import numpy as np
import pytest

import dlstm
from dlstm.runner.api import plan_sweep
from dlstm.spec.architecture import Architecture
from dlstm.spec.card_file import read_card
from dlstm.spec.files import read_sweep, with_setting
from dlstm.spec.grid import count, expand
from dlstm.spec.parsing import parse_yaml
from dlstm.spec.sweep import Sweep
from dlstm.support.errors import SpecError, suggestion

GOOD = {"task": "sine", "architectures": ["stacked"]}


def nested_aliases(first, template):
    levels = (f"&a{n + 1} " + template.format(", ".join([f"*a{n}"] * 9)) for n in range(9))
    return f"[&a0 {first}, {', '.join(levels)}]"


def refusal(action, message):
    with pytest.raises(dlstm.DlstmError, match=message) as caught:
        action()
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("2024-13-45", "params = '2024-13-45': use a whole number"),
        ("{2024-01-02: 2024-01-02 10:00:00}", "params = {'2024-01-02': '2024-01-02 10:00:00'}: use a whole"),
        ("1:30.5", "params = '1:30.5': use a whole number"),
        ("=", "params = '=': use a whole number"),
        ("9" * 5000, "params = '999.*use a whole number"),
        ("&a [{family: *a}]", "contains itself"),
        ("&a {<<: *a}", "contains itself"),
        ("[" * 40 + "]" * 40, "nested more than 32 levels"),
        ("[" * 2000 + "]" * 2000, "nested more than 32 levels"),
        (nested_aliases("[x]", "[{}]"), "aliases or ranges stand for more than"),
        (nested_aliases("{k: 1}", "{{<<: [{}]}}"), "aliases or ranges stand for more than"),
        ("!!binary aGk=", "line 1: the tag !!binary is not supported. Remove it"),
        ("!!set {1, 2}", "the tag !!set is not supported"),
        ("!!python/object:os.system {}", "is not supported"),
        ("!!float many", "not valid YAML"),
        ("!!float ''", "params = '': use a whole number"),
        ("!!bool perhaps", "params = 'perhaps'"),
        ("!!int [1]", "expected a scalar"),
        ("{[1, 2]: 3}", "a list or a section stands where a key should"),
        ("{{a: 1}}", "a list or a section stands where a key should"),
        ('"\\UFFFFFFFF"', "not valid YAML.*single quotes"),
        ("*" + "a" * 9000, "undefined alias"),
    ],
    ids=lambda value: value[:16],
)
@pytest.mark.parametrize("way", ["file", "card", "--set"])
def test_odd_yaml(tmp_path, way, value, message):
    (path := tmp_path / "a.yaml").write_text(f"params: {value}\ntask: sine\n")
    actions = {
        "file": lambda: Sweep.parse(GOOD | read_sweep(path)[0]),
        "card": lambda: read_card(path),
        "--set": lambda: Sweep.parse(with_setting(GOOD, f"params={value}")),
    }
    refusal(actions[way], message)


@pytest.mark.parametrize(
    ("typed", "advice", "followed", "meant"),
    [
        ("params: 1,000", "without commas", "params: 1000", 1000),
        ("params: 1000\x07", "without control characters", "params: 1000", 1000),
        ("params: !!binary 1000", "Remove it", "params: 1000", 1000),
        ("params: 9\nparams: 1000", "Keep one", "params: 1000", 1000),
        ('params: "\\data"', "single quotes", "params: '\\data'", "\\data"),
        ("params: *.csv", "single quotes", "params: '*.csv'", "*.csv"),
    ],
)
def test_the_advice_works(typed, advice, followed, meant):
    refusal(lambda: Sweep.parse(GOOD | parse_yaml(typed, "text")), advice)
    assert parse_yaml(followed, "text") == {"params": meant}


def test_ordinary_aliases_merges_and_dates():
    text = "a: &a {x: 1, on: 2024-01-02}\nb: &b {<<: *a, x: 2}\nc: {<<: *b}\nd: [*a, *a]"
    a, b = {"x": 1, "on": "2024-01-02"}, {"x": 2, "on": "2024-01-02"}
    assert parse_yaml(text, "text") == {"a": a, "b": b, "c": b, "d": [a, a]}


def nested(depth, copies):
    value = ["x"]
    for _ in range(depth):
        value = [value] * copies
    return value


def containing_itself():
    value = []
    value.append({"family": value})
    return value


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("architectures", containing_itself(), "architectures: .*contains itself"),
        ("architectures", nested(2000, 1), "architectures: is nested more than"),
        ("search", {"cost": nested(20, 9)}, "search: its aliases or ranges"),
        ("architectures", {"family": "stacked", "width": range(10**30)}, "aliases or ranges"),
        ("architectures", np.arange(3), r"architectures\[0\] = array.*write keys and values"),
        ("architectures", [nested(5, 9)], r"architectures\[0\] = .*write keys and values"),
        ("params", 10**5000, "params: has a number of more than 100 digits"),
        ("params", {1, 2}, "params = {1, 2}: use a whole number"),
        ("seeds", datetime.date(2024, 1, 2), "seeds = datetime.date"),
        ((1, 2), 3, "not a known key"),
        ("x" * 10**6, 3, "not a known key"),
        ("task", "x" * 10**6, "task.name = .*too long for a file's name"),
        ("task", "a\0b.py:A", "there is no file"),
        ("task", "~no-such-user/card.yaml", "no such task"),
        ("task", {"name": "pos", "treebank": "x" * 5000}, "task.treebank = .*too long"),
    ],
    ids=range(15),
)
def test_odd_dicts(key, value, message):
    refusal(lambda: plan_sweep(GOOD | {key: value}), message)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("a." * 2000 + "a=1", "write key=value"),
        (f"architectures.{'9' * 5000}.width=1", "use an index from 0 to 0"),
        ("task..length=1", "write key=value"),
    ],
    ids=["deep key", "long index", "empty key"],
)
def test_odd_settings(setting, message):
    refusal(lambda: with_setting(GOOD, setting), message)


@pytest.mark.parametrize("value", [10**5000, nested(2000, 9)], ids=["long", "deep"])
def test_odd_arguments(value):
    refusal(lambda: Architecture("stacked", width=value), "width = .*use a whole number")
    refusal(lambda: Architecture(value), "family = .*not a known value")


def test_a_suggestion_is_short_and_still_finds_the_closest_name():
    names = [f"column {n}" for n in range(5000)] + ["x" * 10**5, "temperature"]
    remedy = suggestion("temperatur", names)
    assert remedy.startswith("Did you mean 'temperature'? Use one of: column 0, column 1,")
    assert remedy.endswith("column 39, and 4,962 more.")


def many(size):
    return list(range(1, size + 1))


def grid(size):
    return {"family": "unconstrained", "delay": many(size), "lookahead": None, "inputs": "all", "width": many(size)}


@pytest.mark.parametrize(
    "changes",
    [
        {"architectures": grid(700), "seeds": 3},
        {"architectures": [grid(700)] * 500},
        {"architectures": grid(100), "train": {"epochs": many(100)}},
        {"architectures": {"family": "unconstrained", "delay": many(800)}, "params": many(800)},
        {"train": {"epochs": many(700), "batch_size": many(700)}, "seeds": 2},
        {"architectures": grid(700), "task": {"name": "sine", "future": [1, 2]}},
        {"task": {"name": "sine", "future": many(700), "past": many(700)}, "seeds": 2},
        {"task": [{"name": ["sine"] * 1000}] * 1000},
    ],
    ids=["seeds", "aliases", "train", "params", "train and seeds", "task", "task and seeds", "task names"],
)
def test_a_sweep_is_counted_before_it_is_expanded(monkeypatch, changes):
    monkeypatch.setattr("dlstm.spec.grid._expand", lambda *_: pytest.fail("a grid was expanded"))
    refusal(lambda: plan_sweep(GOOD | {"seeds": 1} | changes), "the limit is 500,000")


def test_the_count_is_that_of_the_expansion():
    value = [{"a": [1, 2], "b": [{"c": range(3)}, "x", [4, 5]], "d": None}, 7]
    assert count("field", value) == len(expand("field", value)) == 11


def test_a_mistake_in_a_large_grid_is_still_found():
    with pytest.raises(SpecError, match=r"architectures\[0\].layers = 0"):
        plan_sweep(GOOD | {"architectures": grid(101) | {"layers": 0}})
