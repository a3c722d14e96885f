"""Reading a sweep file, and refusing its mistakes."""

import pytest

from dlstm import DlstmError
from dlstm.runner.api import plan_sweep
from dlstm.spec.files import SWEEPS, read_sweep, shipped
from dlstm.spec.sweep import Sweep
from helpers import TINY_SINE, write_treebank

CLEAN = """\
task: {name: sine, future: [2, 6], samples: 10}
params: 40000
seeds: 2
train: {epochs: 30, learning_rate: 3e-3}
architectures:
  - {family: [stacked, bidirectional], layers: [1, 2]}
  - {family: unconstrained, delay: [0, 2, 4, 8]}
  - {family: custom, width: 32, delay: 3, pattern: x../xx./gxx}
search:
  trials: 60
  family: custom
  layers: [2, 3, 4]
  delay: {min: 0, max: 10}
  learning_rate: {min: 1e-3, max: 3e-2, log: true}
"""


def plan_of(tmp_path, text, *settings):
    (path := tmp_path / "sweep.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return plan_sweep(path, settings)


def test_lists_are_grids_and_sizes_are_matched(tmp_path):
    plan = plan_of(tmp_path, CLEAN)
    assert [variant.label for variant in plan.variants] == ["sine future=2", "sine future=6"]
    variant = plan.variants[0]
    *fitted, given = (config.architecture for config in variant.listed)
    assert len(fitted) == 8
    assert all(abs(variant.params(each) - 40000) < 800 for each in fitted)
    assert given.name == "custom-3x32-d3-x../xx./gxx"
    assert variant.trial_counts(2) == {"tuning": 27, "search": 60, "listed": 18, "finalist": 6}


@pytest.mark.parametrize(
    "saved",
    [
        ("\ufeff" + CLEAN.replace("\n", "\r\n\r\n")).encode(),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        "---\n# My sweep\n" + CLEAN.replace("learning_rate", "learning-rate").replace("40000", "4e4"),
        CLEAN.replace("epochs: 30", "epochs: 030").replace("40000", "40_000").replace("seeds: 2", "seeds: '2'"),
    ],
    ids=["Windows", "UTF-16", "capitals", "other spellings", "other numbers"],
)
def test_files_as_people_type_them(tmp_path, saved):
    def meaning(plan):
        return plan.sweep.search, plan.sweep.seeds, [(variant.options, variant.listed) for variant in plan.variants]

    assert meaning(plan_of(tmp_path, saved)) == meaning(plan_of(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds", "seed", "seed = 2: not a known key. Did you mean 'seeds'"),
        ("epochs", "epoch", "train.epoch = 30: .*'epochs'"),
        ("future", "futur", r"task.futur = \[2, 6\]: .*'future'"),
        ("sine", "sinus", "task.name = 'sinus': .*'sine'"),
        (
            "sine, future: [2, 6], samples: 10",
            "pos, treebank: no/such",
            "task.treebank = 'no/such': is neither a folder",
        ),
        ("delay: 3", "delay: 0", r"architectures\[2\].delay = 0: .*at least 1"),
        ("/gxx", "/gx", r"architectures\[2\].pattern = 'x../xx./gx': row 3"),
        ("width: 32", "width: 300000", r"architectures\[2\] = .*width 300000.*GB of memory.*Lower its width"),
        ("params: 40000", "params: 1e11", "GB of memory"),
        ("trials: 60", "trials: 60\n  width: [8, 400000]", "search = .*GB of memory"),
        ("samples: 10", "samples: 1000000000", "task.samples = 1000000000: needs about"),
        ("delay: [0, 2, 4, 8]", "delay: []", r"architectures\[1\].delay = \[\]: an empty list"),
        ("max: 10", "max: 0", "search.delay = 0: .*at least 1"),
        ("min: 0, max: 10", "min: 4, max: 2", "search.delay.min = 4: is above max"),
        ("min: 0, max: 10", "min: 4", "search.delay.max: is missing"),
        ("trials: 60", "trials: 60\n  lookahead: 1", "search.lookahead = 1: follows from delay"),
        ("  trials: 60\n", "", "search.trials: is missing"),
        ("trials: 60", "trials: every", "search.trials = 'every': .*or all"),
        ("trials: 60", "trials: all", f"search.trials = 'all': .*up to {(3 + 3**4 + 3**9) * 11 * 25:,} conf"),
        ("trials: 60", "minutes: 1:30", "search.minutes = '1:30': use a number"),
        ("trials: 60", "trials: 60\n  sampler: tpr", "search.sampler = 'tpr': .*'tpe'"),
        ("trials: 60", "trials: 60\n  cost: flops\n  pruner: median", "search.pruner = 'median': .*halving or none"),
        ("trials: 60", "trials: 60\n  cost: flops\n  sampler: guided", "search.sampler = 'guided': .*tpe or random"),
        ("3e-3", "0,003", "'3' stands alone.*without commas"),
        ("epochs: 30", "epochs:30", "'epochs:30' stands alone.*space after each colon"),
        ("3e-3", "[1e-3, 1e-2]", "train.learning_rate = .*the search sets it too"),
        ("seeds: 2", "seeds: 2\nseeds: 3", "line 4: 'seeds' is given twice"),
        ("  trials", "\ttrials", "line 10: .*indent with spaces"),
        ("task:", "My sweep\ntask:", "line 2: .*remark with #"),
        ("delay: [0, 2, 4, 8]", f"delay: {list(range(999))}, width: {list(range(1, 999))}", "the limit is 500,000"),
    ],
    ids=lambda value: value[:24],
)
def test_mistakes(tmp_path, old, new, message):
    assert old in CLEAN
    with pytest.raises(DlstmError, match=message):
        plan_of(tmp_path, CLEAN.replace(old, new))


def test_set(tmp_path):
    settings = "task.future=1", "Train.Epochs=[2, 3]", "architectures.2.width=5", "search=null", "seeds=1"
    [variant] = plan_of(tmp_path, CLEAN, *settings).variants
    assert (variant.options["future"], variant.space) == (1, None)
    assert [(c.architecture.width, c.train.epochs) for c in variant.listed][-2:] == [(5, 2), (5, 3)]
    with pytest.raises(DlstmError, match="write key=value"):
        plan_of(tmp_path, CLEAN, "seeds")


def test_paths_start_at_the_sweep_file_and_a_card_overrides_its_task(tmp_path):
    write_treebank(tmp_path / "words", ["a/X b/Y"])
    (tmp_path / "mine.yaml").write_text("task: pos\noptions: {treebank: words}\ntrain: {epochs: 2}\nparams: 900")
    [variant] = plan_of(tmp_path, "task: mine.yaml\narchitectures: [stacked]").variants
    assert (variant.name, variant.budgets, len(variant.data.train)) == ("mine", [900], 1)
    assert (variant.trains[0].epochs, variant.trains[0].batch_size) == (2, 32)


def test_one_network_listed_under_two_names_is_trained_once():
    listed = [{"family": ["skip", "constrained"], "layers": 2}, {"pattern": "x./xx"}]
    assert len(plan_sweep({"task": TINY_SINE, "architectures": listed}).variants[0].listed) == 1


@pytest.mark.parametrize("name", list(shipped(SWEEPS)))
def test_shipped_sweeps_are_valid(name):
    assert Sweep.parse(read_sweep(name)[0]).listed
