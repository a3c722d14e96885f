"""Which extra blocks a task needs.

A network uses whatever blocks it is given, so use shows no need. Training with a penalty proposes sparse patterns, and
only retraining without some blocks decides. The same steps read the finished trainings and list the missing ones.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from dlstm.analysis.evidence import Evidence, Link, Links
from dlstm.spec.records import Config

PENALTIES = (0.0005, 0.002, 0.008)  # those of a block study, by default
_MOST_SEED_PROPOSALS = 4


@dataclass(frozen=True)
class BlockVerdicts:
    """What the trainings so far show about one network's extra blocks."""

    needed: list[Links]  # of each set, one block is needed
    used: Links  # zeroing each of these hurts in most seeds
    sparsest: Links | None  # the fewest that keep the score; None until a retraining has shown that
    wanted: list[Config]  # what a block study trains next

    def of(self, link: Link) -> str:
        """Return the verdict on one block: `needed`, `one of these`, `used` or `idle`."""
        if frozenset([link]) in self.needed:
            return "needed"
        if any(link in group for group in self.needed):
            return "one of these"
        return "used" if link in self.used else "idle"


class _Retrainings:
    """Looks up what retraining with some extra blocks did, and notes the trainings that are missing."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.missing: list[Config] = []

    def require(self, candidates: Iterable[Links]) -> None:
        """Note the candidates that were not trained, unless an earlier step lacks some: this one depends on those."""
        if self.missing:
            return
        for kept in candidates:
            config = self._evidence.with_only(kept)
            if config is not None and self._evidence.effect(kept) is None:
                self.missing.append(config)

    def keeps_score(self, kept: Links) -> bool:
        """Return whether the network with only these extra blocks was shown to keep the score."""
        return self._evidence.effect(kept) == "kept"

    def loses_score(self, kept: Links) -> bool:
        """Return whether the network with only these extra blocks was shown to be worse."""
        return self._evidence.effect(kept) == "worse"


def judge(evidence: Evidence) -> BlockVerdicts:
    """Return the verdicts that the evidence supports, and the trainings that would settle more."""
    extras = evidence.extras
    retrainings = _Retrainings(evidence)
    indispensable = frozenset(link for link in extras if retrainings.loses_score(extras - {link}))

    sparsest = _sparsest([*_proposals(evidence), indispensable], extras, retrainings)
    sparsest_is_unknown = sparsest == extras and bool(retrainings.missing)

    retrainings.require(extras - {link} for link in sorted(sparsest))
    needed = [frozenset([link]) for link in sorted(indispensable)]
    needed += _needed_groups(sparsest, extras, retrainings)
    if not evidence.beats_constant:  # a network that has learned nothing shows no need, and no lack of one
        return BlockVerdicts([], _used(evidence), None, retrainings.missing)
    return BlockVerdicts(needed, _used(evidence), None if sparsest_is_unknown else sparsest, retrainings.missing)


def _used(evidence: Evidence) -> Links:
    """Return the extra blocks that most seeds use."""
    by_seed = evidence.survivors(evidence.row["block_penalty"])
    return frozenset(link for link in evidence.extras if 2 * sum(link in used for used in by_seed) > len(by_seed))


def _proposals(evidence: Evidence) -> list[Links]:
    """Return sets of extra blocks to try: none, the smallest that single seeds kept, and all that each penalty left."""
    of_single_seeds: set[Links] = set()
    of_all_seeds: list[Links] = []
    for penalty in evidence.penalties:
        by_seed = evidence.survivors(penalty)
        of_single_seeds.update(kept for kept in by_seed if kept)
        of_all_seeds.append(frozenset(link for kept in by_seed for link in kept))
    smallest = sorted(of_single_seeds, key=lambda kept: (len(kept), sorted(kept)))[:_MOST_SEED_PROPOSALS]
    return list(dict.fromkeys([frozenset(), *smallest, *of_all_seeds]))


def _sparsest(proposals: list[Links], extras: Links, retrainings: _Retrainings) -> Links:
    """Return the smallest proposal that keeps the score, less one block at a time for as long as it still does."""
    retrainings.require(proposals)
    sparsest = min(filter(retrainings.keeps_score, [*proposals, extras]), key=len, default=extras)
    while True:
        one_fewer = [sparsest - {link} for link in sorted(sparsest)]
        retrainings.require(one_fewer)
        sufficient = [kept for kept in one_fewer if retrainings.keeps_score(kept)]
        if not sufficient:
            return sparsest
        sparsest = sufficient[0]


def _needed_groups(sparsest: Links, extras: Links, retrainings: _Retrainings) -> list[Links]:
    """Return the sets of blocks that can replace each other, and of which the network needs one.

    If the sparsest pattern has a block that the whole network can spare, another block must be able to do its work.
    """
    spared = [link for link in sorted(sparsest) if retrainings.keeps_score(extras - {link})]
    others = sorted(extras - sparsest)

    def swapped(link: Link, other: Link) -> Links:
        return (sparsest - {link}) | {other}

    retrainings.require(swapped(link, other) for link in spared for other in others)
    groups = []
    for link in spared:
        replacements = [other for other in others if retrainings.keeps_score(swapped(link, other))]
        groups.append(frozenset([link, *replacements]))
    retrainings.require(extras - group for group in groups)
    return [group for group in dict.fromkeys(groups) if retrainings.loses_score(extras - group)]
