"""Block studies and the search for a stack, on planted truth."""

from contextlib import nullcontext

import pytest
import torch
import yaml

import dlstm
from analysis.made_up import errors, network
from dlstm.analysis.block_findings import meaning
from dlstm.analysis.evidence import Link
from dlstm.analysis.matrices import band_sentence, band_test
from dlstm.runner.api import plan_sweep
from dlstm.spec.train import TrainOptions
from dlstm.training.lags import unit_lags
from helpers import TINY_SINE, call, train_here

SKIP = "x../xx./xxx"
STACK = "x../xx./.xx"
TASK = """
import numpy as np
import dlstm

class Planted(dlstm.Task):
    ahead: int = 0
    scale: float = 1.0

    def load(self, base):
        def split(count):
            x = np.random.default_rng(count).standard_normal((count, 6))
            y = x + np.pad(x, [(0, 0), (0, self.ahead)])[:, self.ahead :]
            return dlstm.Split.of_arrays(x[..., None], y * self.scale)

        train = split(480)
        return dlstm.Data(train, split(64), split(65), dlstm.Regression.standardising(train.targets), features=1)
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr("dlstm.runner.block_study.in_stages", lambda *_: nullcontext(train_here))
    (tmp_path / "planted.py").write_text(TASK)

    def run(architecture, options=None, **task):
        sweep = {"task": {"name": "planted.py:Planted", **task}, "architectures": [{"width": 8, **architecture}]}
        sweep["train"] = {"epochs": 8, "batch_size": 32, "learning_rate": 0.03}
        (spec := tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep))
        train_here(plan_sweep(spec), out := tmp_path / "out")
        return dlstm.study_blocks(out, spec=spec, penalties=[0.008], progress=False, **options or {}).networks()

    return run


@pytest.mark.slow
def test_only_the_block_that_can_supply_the_future_is_needed_at_any_scale(study, tmp_path, capsys):
    networks = study({"pattern": "xxx/xxx/xxx", "delay": 2}, ahead=1, scale=[1e-4, 1e4])
    assert len(networks) == 2
    for findings in networks:
        assert findings.table.filter(verdict="needed")["meaning"].to_list() == ["layer 1 to 3, one step ahead"]
        assert dlstm.Architecture(**yaml.safe_load(findings.sparsest)).name == "skip-3x8-d2"
    assert call(capsys, "blocks", tmp_path / "out").count("Block 1 to 3 is needed") == 2
    with pytest.raises(dlstm.SpecError, match="never imported unasked"):
        dlstm.study_blocks(tmp_path / "out")


@pytest.mark.slow
def test_a_causal_task_needs_none_although_it_uses_them(study):
    [findings] = study({"pattern": "xxx/xxx/xxx", "delay": 2})
    assert (findings.verdicts.needed, findings.verdicts.sparsest) == ([], frozenset())
    assert "used" in findings.table["verdict"]


@pytest.mark.slow
def test_redundant_routes_are_one_of_these(study):
    [findings] = study({"pattern": "xx../xx../xxx./xxxx", "delay": 3}, ahead=1)
    assert findings.verdicts.needed == [{Link(1, 3), Link(1, 4), Link(2, 4)}]
    assert len(findings.verdicts.sparsest) == 1
    assert "One of these is needed: 1 to 3, 1 to 4 or 2 to 4" in next(findings.sentences())


@pytest.mark.slow
def test_relaxing_grows_the_needed_block_from_zero(study):
    [findings] = study({"family": "constrained"}, {"relax": True}, ahead=1)
    assert findings.verdicts.needed == [{Link(1, 3)}]
    sizes = findings.growth.filter(source=1, target=3)["rms"]
    assert (sizes[:9].max(), len(sizes)) == (0, 17)
    assert sizes[9:].min() > 0.01


def test_a_block_that_the_delay_depends_on_is_needed_without_retraining(tmp_path):
    train = {"epochs": 5, "batch_size": 8, "learning_rate": 0.02}
    plan = plan_sweep({"task": TINY_SINE, "train": train, "architectures": [{"family": "skip", "width": 8}]})
    [findings] = dlstm.Blocks(train_here(plan, tmp_path)).networks()
    assert "cannot reach the output" in next(findings.sentences())


@pytest.mark.parametrize(
    ("link", "inputs", "words"),
    [((3, 1), "first", "layer 3 to 1, three steps back"), ((1, 3), "all", "layer 1 to 3, one step back")],
)
def test_meanings(link, inputs, words):
    assert meaning(Link(*link), inputs) == words


def band(net):
    lags = [unit.lag for unit in unit_lags(net, torch.randn(64, 24, 4), None)]
    return band_test(net.block(1, 1).detach().view(32, 4, 32).square().mean(1).sqrt().T.numpy(), lags)


@torch.no_grad()
def test_a_stack_is_found_among_shuffled_units_and_not_in_a_random_matrix():
    net = dlstm.build(dlstm.Architecture("unconstrained", width=32, delay=3), 4)
    assert band_sentence(
        [band(dlstm.build(dlstm.Architecture("unconstrained", width=32, delay=3), 4)) for _ in "123"]
    ).startswith("no ")
    layer = torch.randperm(32) // 8
    hops = layer[None, :] - layer[:, None]  # (source, target)
    net.block(1, 1).view(32, 4, 32).mul_(((hops == 0) + 3 * (hops == 1))[:, None])
    net.weight[:4].view(4, 4, 32).mul_(3 * (layer == 0))
    found = band(net)
    assert found.share > 0.95
    assert found.shuffled == pytest.approx(0.42, abs=0.02)
    assert band_sentence([found]).startswith("a stack-like band has emerged")


def wired(pattern, score, **options):
    """Return made-up scores of a network of three layers, at the delay where only a skip can see ahead."""
    return network("custom", score, pattern=pattern, width=8, delay=2, **options)


def verdicts_for(path, configs, **options):
    """Return the findings on `skip-3x8-d2`, and their sentences."""
    columns = vars(TrainOptions()) | {"max_epochs": 10, "epochs": 10}
    blocks = [{"source": 1, "target": 3, "extra": True, "gated": False, "rms": 1.0, "ablation": 1.0}]
    results = errors(path, configs, blocks=blocks, **columns, **options)
    [findings] = dlstm.Blocks(results).networks(architecture="skip-3x8-d2", most=1)
    return findings, " ".join(findings.sentences())


@pytest.mark.parametrize(
    ("without", "claim", "still_open"),
    [
        (wired(STACK, 0.5), "Block 1 to 3 is needed", []),
        (wired(STACK, 0.5, columns={"best_epoch": 10}), "Block 1 to 3 is needed", ["still improving"]),
        (wired(STACK, 0.11), "No extra block is needed", []),
        (wired(STACK, 0.11, spread=0.1), "No block is shown to be needed", ["seeds"]),
        (wired(STACK, 0.16, spread=0.01), "No block is shown to be needed", ["seeds"]),
        (wired(STACK, 0.1, columns={"valid_score": 0.5}), "No block is shown to be needed", ["seeds"]),
        (wired(STACK, 0.5, output_taps=2), "does not show a need", ["no study"]),
    ],
)
def test_a_verdict_claims_only_what_the_test_set_shows_at_equal_taps(tmp_path, without, claim, still_open):
    findings, text = verdicts_for(tmp_path, wired(SKIP, 0.1) | without)
    assert claim in text
    assert [point.reason for point in findings.open_points()] == still_open


def test_a_network_that_has_learned_nothing_gives_no_verdict(tmp_path):
    findings, text = verdicts_for(tmp_path, wired(SKIP, 1.0) | wired(STACK, 1.2))
    assert (findings.verdicts.needed, findings.sparsest) == ([], None)
    assert "says nothing about which blocks are needed" in text
