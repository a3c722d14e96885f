"""Which extra blocks a task needs. The same reasoning reads finished trials and asks for those that it lacks.

Penalties propose sparse patterns, and only retraining decides: a network uses whatever it is given.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from dlstm.analysis.evidence import Evidence, Link, Links
from dlstm.spec.records import Config

PENALTIES = (0.0005, 0.002, 0.008)
_MOST_PROPOSALS = 4


@dataclass
class Verdicts:
    needed: list[Links] = field(default_factory=list)  # of each set, one block is needed
    used: Links = frozenset()
    sparsest: Links | None = None  # None: no retraining has kept the score
    wanted: list[Config] = field(default_factory=list)  # the next trainings of a study

    def of(self, link: Link) -> str:
        for group in sorted(self.needed, key=len):
            if link in group:
                return "needed" if len(group) == 1 else "one of these"
        return "used" if link in self.used else "idle"


def judge(evidence: Evidence) -> Verdicts:
    every, by_seed = evidence.extras, evidence.survivors(evidence.row["block_penalty"])
    verdicts = Verdicts(used=frozenset(b for b in every if 2 * sum(b in seed for seed in by_seed) > len(by_seed)))

    def ask_for(candidates: Iterable[Links]) -> None:
        """Only the first stage that lacks a training gets to ask, since the later ones depend on it."""
        missing = [config for kept in candidates if not evidence.effect(kept) and (config := evidence.with_only(kept))]
        verdicts.wanted = verdicts.wanted or missing

    indispensable = frozenset(link for link in every if evidence.effect(every - {link}) == "worse")
    proposals = [*_proposals(evidence), indispensable]
    ask_for(proposals)
    sparsest = min((kept for kept in [*proposals, every] if evidence.effect(kept) == "kept"), key=len, default=every)
    while True:
        ask_for(fewer := [sparsest - {link} for link in sorted(sparsest)])
        if (smaller := next((kept for kept in fewer if evidence.effect(kept) == "kept"), None)) is None:
            break
        sparsest = smaller
    verdicts.sparsest = sparsest if sparsest != every or not verdicts.wanted else None

    ask_for(every - {link} for link in sorted(sparsest))
    verdicts.needed = [frozenset([link]) for link in sorted(indispensable)]
    # A block of the sparsest pattern that the whole network can spare has stand-ins.
    spared = [link for link in sorted(sparsest) if evidence.effect(every - {link}) == "kept"]
    swaps = {link: {other: sparsest - {link} | {other} for other in sorted(every - sparsest)} for link in spared}
    ask_for(kept for each in swaps.values() for kept in each.values())
    groups = [
        frozenset([link, *(other for other, kept in each.items() if evidence.effect(kept) == "kept")])
        for link, each in swaps.items()
    ]
    ask_for(every - group for group in groups)
    verdicts.needed += [group for group in dict.fromkeys(groups) if evidence.effect(every - group) == "worse"]
    return verdicts


def _proposals(evidence: Evidence) -> list[Links]:
    """No extra blocks; those that survived a penalty in any seed; and the smallest sets that single seeds kept."""
    by_penalty = [evidence.survivors(penalty) for penalty in evidence.penalties if penalty]
    singles = sorted(
        {kept for seeds in by_penalty for kept in seeds if kept}, key=lambda kept: (len(kept), sorted(kept))
    )
    unions = [frozenset[Link]().union(*seeds) for seeds in by_penalty]
    return list(dict.fromkeys([frozenset(), *singles[:_MOST_PROPOSALS], *unions]))
