"""A user's own task: its options, the modules beside it, and its way to the workers."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import cloudpickle
import pytest

import dlstm
from dlstm.runner.api import plan_sweep
from dlstm.spec.fields import option_values, path_options
from dlstm.spec.files import with_setting
from dlstm.tasks.cards import find_card
from dlstm.tasks.own import neighbour_modules
from helpers import variant_of

OWN = """\
import dlstm
import numpy as np

class Mine(dlstm.Task):
    sizes: list = ()
    steps: int = 3

    def load(self, base):
        split = dlstm.Split.of_sequences([np.ones((n, 2)) for n in self.sizes], [np.zeros(n, int) for n in self.sizes])
        return dlstm.Data(split, split, split, dlstm.Classification(2), features=2)
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Mine", "class Other", "after the colon.*Other"),
        ("def load", "def lod", "has no `load`"),
        ("self.sizes]", "self.size]", r"mine.py, line 9: AttributeError"),
        ("import numpy", "import numpy,", "SyntaxError"),
        ("features=2", "features=3", "the encoder gives .*`features` is 3"),
        ("np.zeros(n, int)", "np.full(n, 2)", "training split .*target 2, and the classes are 0 to 1"),
        ("np.zeros(n, int)", "np.zeros(n + 1, int)", "one target for each of its steps"),
        ("int = 3", "int = 3\n    def __post_init__(self): 1 / 0", "mine.py, line 7: ZeroDivisionError"),
        ("steps: int", "step: int", "task.steps = 4: not a known key"),
    ],
)
def test_mistakes_in_a_users_task(tmp_path, old, new, message):
    task = {"name": f"{tmp_path}/mine.py:Mine", "sizes": [2, 5], "steps": "4"}
    (tmp_path / "mine.py").write_text(OWN)
    assert variant_of(task).options == {"metric": None, "class_weights": None, "sizes": "2, 5", "steps": 4}
    (tmp_path / "mine.py").write_text(OWN.replace(old, new))
    with pytest.raises(dlstm.DlstmError, match=message.replace("= 4", "= '4'")):
        variant_of(task)


BASE = """\
from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import dlstm
import numpy as np
import torch

def data(value=1, objective=dlstm.Classification(2)):
    split = dlstm.Split.of_arrays(np.full((2, 3, 1), value, float), np.zeros((2, 3), int))
    return dlstm.Data(split, split, split, objective, features=1)

class Base(dlstm.Task):
    def load(self, base):
        return data()
"""


def write(folder, files):
    for name, code in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)


def card_of(folder, code, **neighbours):
    write(folder, {"mine.py": BASE + code} | {f"{name}.py": text for name, text in neighbours.items()})
    return find_card("mine.py:Mine", folder)


def own_options(task):
    return {name: value for name, value in option_values(task).items() if value is not None}


def loaded_value(card, folder):
    [data] = card.load([card.task({})], folder)
    return data.train.inputs[0, 0]


@pytest.mark.parametrize("decorated", [[], ["A"], ["B"], ["Mine"], ["A", "B", "Mine"]], ids=str)
def test_a_subclass_has_its_ancestors_options(tmp_path, decorated):
    code = """
class A(Base):
    a: int = 1
    sizes: list[int] = field(default_factory=lambda: [7])
    changed: int = 0
class B(A):
    b: float = 2.0
    changed = 5
class Mine(B):
    c: str = "x"
    b = 2.5
"""
    for name in decorated:
        code = code.replace(f"class {name}(", f"@dataclass(frozen=True)\nclass {name}(")
    card = card_of(tmp_path, code)
    assert own_options(card.task({})) == {"a": 1, "sizes": [7], "changed": 5, "b": 2.5, "c": "x"}
    tasks = card.tasks({"a": ["3", 4], "changed": 6, "sizes": [1, 2]})
    assert [(task.a, task.changed, task.sizes) for task in tasks] == [(3, 6, [1, 2]), (4, 6, [1, 2])]
    with pytest.raises(dlstm.SpecError, match=r"task\.changed = 'many': use a whole number"):
        card.tasks({"changed": "many"})


def test_a_parent_in_a_neighbouring_module_keeps_its_options(tmp_path):
    parent = BASE + "class Parent(Base):\n    file: Path = 'a.csv'\n    sizes: list = [1]\n"
    card = card_of(tmp_path, "import parent\nclass Mine(parent.Parent):\n    sizes = [2, 3]\n", parent=parent)
    [task] = card.tasks({"file": "b.csv"})
    assert (task.file, task.sizes) == (Path("b.csv"), [2, 3])


def test_a_subclass_of_a_built_in_task_starts_from_its_cards_options(tmp_path):
    code = "from dlstm.tasks.cards import TASKS\nclass Mine(TASKS['sine']):\n    future = 2\n    noise: float = 0.5\n"
    card = card_of(tmp_path, code)
    expected = find_card("sine").options | {"future": 2, "noise": 0.5, "past": 3}
    assert own_options(card.task({"past": 3})) == expected
    with pytest.raises(dlstm.SpecError, match="future = -1: use a whole number from 0"):
        card.task({"future": -1})


@pytest.mark.parametrize(
    ("member", "use"),
    [
        ("metric: int = 4", "self.metric"),
        ("metric = 4", "self.metric"),
        ("def metric(self): return 4", "self.metric()"),
        ("class_weights = [3, 4]", "self.class_weights[1]"),
        ("class_weights: list = [3, 4]", "self.class_weights[1]"),
        ("class_weights = property(lambda self: 4)", "self.class_weights"),
    ],
)
def test_a_users_member_may_have_the_name_of_a_common_option(tmp_path, member, use):
    code = f"class A(Base):\n    {member}\nclass Mine(A):\n    def load(self, base):\n        return data({use})\n"
    card_of(tmp_path, code)
    data = variant_of({"name": f"{tmp_path}/mine.py:Mine"}).data
    assert (data.train.inputs[0, 0], data.metric.name) == (4, "accuracy")


CAPITALS = """
class Mine(Base):
    n: int = 1
    N: int = 1
    hiddenSize: int = 1
    Lags: list[int] = ()
    weights: dict = None
"""


@pytest.mark.parametrize(
    ("given", "settings", "expected"),
    [
        ({"n": 2, "N": [3, 4]}, [], [{"n": 2, "N": 3}, {"n": 2, "N": 4}]),
        ({"n": 2}, ["task.N=3"], [{"n": 2, "N": 3}]),
        ({"N": 3, "n": 2}, ["Task.n=5"], [{"n": 5, "N": 3}]),
        ({"hiddenSize": [2, 3]}, ["task.HIDDENSIZE=4"], [{"hiddenSize": 4}]),
        ({"hiddensize": 2}, ["task.hiddenSize=null"], [{"hiddenSize": 1}]),
        ({"Lags": [1, 2]}, [], [{"Lags": [1, 2]}]),
        ({}, ["task.lags=[[1], [2, 3]]"], [{"Lags": [1]}, {"Lags": [2, 3]}]),
        ({"weights": {"Rain": 2}}, ["task.Weights.Sun=3"], [{"weights": {"Rain": 2, "Sun": 3}}]),
    ],
)
def test_options_with_capital_letters(tmp_path, given, settings, expected):
    card_of(tmp_path, CAPITALS)
    sweep = {"task": {"Name": f"{tmp_path}/mine.py:Mine", **given}, "architectures": ["stacked"]}
    variants = plan_sweep(sweep, settings).variants
    assert [{name: getattr(variant.task, name) for name in expected[0]} for variant in variants] == expected


def test_a_setting_for_predict_replaces_a_saved_option_in_any_spelling(tmp_path):
    changes = with_setting(with_setting({}, "task.N=3"), "task.hiddensize=4")
    task = card_of(tmp_path, CAPITALS).kind.parse({"n": 2, "N": 2, "hiddenSize": 2} | changes["task"])
    assert (task.n, task.N, task.hiddenSize) == (2, 3, 4)


def test_options_annotated_as_paths(tmp_path):
    options = "one: Path = 'a'\n    maybe: Path | None = None\n    many: list[Path] | None = None\n    word: str = 'b'"
    card = card_of(tmp_path, f"class Mine(Base):\n    {options}\n")
    [task] = card.tasks({"maybe": "./x/", "many": ["y", "z"]})
    assert path_options(card.kind) == {"one", "maybe", "many"}
    assert (task.one, task.maybe, task.many) == (Path("a"), Path("x"), [Path("y"), Path("z")])
    assert own_options(task) == {"one": "a", "maybe": "./x/", "many": ["y", "z"], "word": "b"}


def test_neighbours_are_found_without_running_them(tmp_path):
    imported = {
        "first.py": "import second, mine\nraise SystemExit",
        "second.py": "import first\ndef f():\n    from package import a",
        "package/__init__.py": "",
        "package/a.py": "from .inner.b import thing",
        "package/inner/b.py": "from .. import c",
        "package/c.py": "not Python at all",
        "spaces/d.py": "",
    }
    unused = {"unused.py": "", "package/unused.py": "", "numpy/linalg.py": "", "os.py": ""}
    write(tmp_path, imported | unused | {"mine.py": "import first, os, numpy.linalg\nclass A:\n    import spaces.d"})
    assert neighbour_modules(tmp_path / "mine.py") == sorted(tmp_path / name for name in imported)


AT_THE_TOP = "import amount\nclass Mine(Base):\n    def load(self, base):\n        return data(amount.VALUE)\n"
IN_A_METHOD = "class Mine(Base):\n    def load(self, base):\n        import amount\n        return data(amount.VALUE)\n"


def test_a_modules_checksum_follows_its_code_and_not_its_layout(tmp_path):
    first, same, other = (
        card_of(tmp_path, IN_A_METHOD, amount=code) for code in ("VALUE = 1", "# one\nVALUE=(1)\n", "VALUE = 2")
    )
    assert list(first.module_checksums) == ["amount.py"]
    assert first.module_checksums == same.module_checksums != other.module_checksums
    assert first.code_checksum == other.code_checksum
    assert find_card("sine").module_checksums == {}


@pytest.mark.parametrize("code", [AT_THE_TOP, IN_A_METHOD], ids=["at the top", "in a method"])
def test_each_load_runs_the_neighbour_that_is_in_its_folder_then(tmp_path, monkeypatch, code):
    # The user's notebook has imported the module, and left a .pyc that matches the next version's size and time.
    write(tmp_path, {"amount.py": "VALUE = 1"})
    os.utime(tmp_path / "amount.py", (0, 0))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    notebooks = importlib.import_module("amount")

    write(tmp_path, {"amount.py": "VALUE = 2"})
    os.utime(tmp_path / "amount.py", (0, 0))
    cards = [card_of(tmp_path, code), card_of(tmp_path / "b", code, amount="VALUE = 3")]
    cards.append(card_of(tmp_path, code, amount="VALUE = 4"))
    values = [loaded_value(card, tmp_path) for card in cards]
    assert sys.modules.pop("amount") is notebooks
    assert values == [2, 3, 4]


ADDS_A_FOLDER = """
import importlib, sys
from pathlib import Path
folder = str(Path(__file__).parent / {!r})
if folder not in sys.path:
    sys.path.append(folder)
"""
BY_NAME = IN_A_METHOD.replace("import amount", "amount = importlib.import_module('amount')")


@pytest.mark.parametrize(
    ("folder", "code"),
    [("lib", AT_THE_TOP), ("lib", IN_A_METHOD), ("lib", BY_NAME), ("../lib", AT_THE_TOP), ("../lib", IN_A_METHOD)],
)
def test_a_module_in_a_folder_that_the_task_adds_to_the_path_is_a_neighbour(tmp_path, folder, code):
    usual_path, checksums = list(sys.path), []
    (home := tmp_path / "task").mkdir()
    for value in 1, 2, 1:
        write(home, {f"{folder}/amount.py": "from inner import VALUE", f"{folder}/inner.py": f"VALUE = {value}"})
        card = card_of(home, ADDS_A_FOLDER.format(folder) + code)
        assert loaded_value(card, home) == value
        assert list(card.module_checksums) == [f"{folder}/amount.py", f"{folder}/inner.py"]
        checksums.append(card.module_checksums)
    assert checksums[0] == checksums[2] != checksums[1]
    assert (sys.path, "amount" in sys.modules) == (usual_path, False)


def test_an_added_folder_replaces_a_stale_module_and_not_an_earlier_entry(tmp_path, monkeypatch):
    write(tmp_path, {"task/lib/amount.py": "VALUE = 2", "task/lib/shared.py": "1 / 0", "earlier/shared.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "earlier")
    monkeypatch.setitem(sys.modules, "amount", stale := ModuleType("amount"))
    card = card_of(tmp_path / "task", ADDS_A_FOLDER.format("lib") + "import shared\n" + AT_THE_TOP)
    del sys.modules["shared"]
    assert (loaded_value(card, tmp_path), list(card.module_checksums)) == (2, ["lib/amount.py"])
    assert sys.modules["amount"] is stale


def test_a_folder_that_a_library_adds_to_the_path_is_left_alone(tmp_path, monkeypatch):
    library = "import sys\nsys.path.append({!r})\nimport generated".format(str(tmp_path / "temporary"))
    write(tmp_path, {"installed/library.py": library, "temporary/generated.py": ""})
    monkeypatch.syspath_prepend(tmp_path / "installed")
    card = card_of(tmp_path / "task", "import library\n" + AT_THE_TOP, amount="VALUE = 1")
    del sys.modules["library"], sys.modules["generated"]
    assert (list(card.module_checksums), sys.path[-1]) == (["amount.py"], str(tmp_path / "temporary"))


def test_a_mistake_in_a_neighbour_is_named_with_its_line(tmp_path):
    with pytest.raises(dlstm.DlstmError, match=r"amount\.py, line 2: ZeroDivisionError"):
        card_of(tmp_path, AT_THE_TOP, amount="\nVALUE = 1 / 0")


TRAVELLING = """
import package.top, sys
sys.path.append(__file__.replace("mine.py", "lib"))
import early

class Counting(dlstm.Classification):
    ops = backends = cudnn = _VF = 10

    def count(self):
        from package import lazy
        import late
        own = self.classes + self.ops + self.backends + self.cudnn + self._VF
        return int(torch.tensor(own)) + package.top.value() + lazy.VALUE + early.VALUE + late.VALUE

class Mine(Base):
    def load(self, base):
        return data(objective=Counting(2))
"""


@pytest.mark.slow
def test_a_task_reaches_a_worker_that_lacks_its_files(tmp_path):
    sent = []
    for folder, value in (tmp_path / "a", 100), (tmp_path / "b", 200):
        top = f"import package\nVALUE = {value}\ndef value(): return package.top.VALUE"
        write(folder, {"package/top.py": top, "package/lazy.py": f"VALUE = {10 * value}"})
        write(folder, {"lib/early.py": "VALUE = 10_000", "lib/late.py": f"VALUE = {1000 * value}"})
        card = card_of(folder, TRAVELLING)
        sent.append(cloudpickle.dumps(card.load([card.task({})], folder)[0]))
        shutil.rmtree(folder)
    worker = (
        "import pickle, sys; print([pickle.loads(each).objective.count() for each in pickle.load(sys.stdin.buffer)])"
    )
    run = subprocess.run([sys.executable, "-c", worker], input=cloudpickle.dumps(sent), capture_output=True)
    assert run.stdout.strip() == b"[111142, 212242]", run.stderr.decode()


def test_what_cannot_be_pickled_is_refused_and_the_advice_works(tmp_path):
    task = "class Mine(Base):\n    def load(self, base):\n        with {}:\n            return data(5)\n"
    card = card_of(tmp_path, "import threading\nLOCK = threading.Lock()\n" + task.format("LOCK"))
    with pytest.raises(dlstm.DlstmError, match=r"mine\.py: .*cannot be sent.*_thread\.lock.*inside the method"):
        loaded_value(card, tmp_path)
    assert loaded_value(card_of(tmp_path, "import threading\n" + task.format("threading.Lock()")), tmp_path) == 5
