"""What is measured once a trial has ended, all on the weights of its best validation epoch."""

import json
from statistics import fmean

import safetensors.torch
import torch
from torch import Tensor

from dlstm.models.delayed import DelayedLSTM
from dlstm.spec.files import DESCRIPTION
from dlstm.spec.records import TrialResult, TrialSpec
from dlstm.training.blocks import describe_block, filled_blocks, mean_openings
from dlstm.training.cost import measure_cost
from dlstm.training.description import describe_model
from dlstm.training.lags import unit_lags
from dlstm.training.passes import Passes, Turns


def measure(job: TrialSpec, passes: Passes, weights: dict[str, Tensor], outcome: TrialResult) -> Turns[None]:
    """Fills in `outcome`."""
    model, problem, (architecture, train) = passes.model, passes.problem, job.config
    model.load_state_dict(weights)
    if not passes.abandoned:
        yield from passes.test()
        parts = passes.steps.test_parts()
        outcome.test_score = fmean([part.score for part in parts], [part.positions for part in parts])
        outcome.test_parts = parts if job.ranked else []
    if not job.ranked:
        outcome.blocks = [describe_block(*block, None, None) for block in filled_blocks(model.network)]
        return
    yield from _probe(passes, outcome, with_lags=architecture.family == "unconstrained")
    batch = problem.train.shuffled(train.batch_size, torch.Generator().manual_seed(0))[0]
    outcome.cost = measure_cost(passes, batch, sum(epoch.seconds for epoch in outcome.epochs))
    model.load_state_dict(weights)
    described = describe_model(problem.task, problem.data, architecture)
    outcome.weights = safetensors.torch.save(weights, {DESCRIPTION: json.dumps(described, default=str)})


def _probe(passes: Passes, outcome: TrialResult, with_lags: bool) -> Turns[None]:
    """What each block and unit does on the validation data."""
    if not isinstance(network := passes.model.network, DelayedLSTM):
        return
    assert outcome.best
    openings = {}
    if with_lags or network.gate_weight is not None:
        inputs, _, lengths = passes.problem.valid.by_length[0].take()
        with torch.no_grad():
            x = passes.model.encoder(inputs, lengths)
        outcome.units = unit_lags(network, x, lengths) if with_lags else []
        openings = mean_openings(network, x, lengths)
    for span, block in filled_blocks(network):
        kept = block.clone()
        block.zero_()
        loss, _ = yield from passes.validate()
        block.copy_(kept)
        ablation = loss - outcome.best.valid_loss
        outcome.blocks.append(describe_block(span, block, ablation, openings.get(span.rows.start)))
