"""The same trainings from command to exit, in dlstm and in tuned Ray Tune (`tune_peer.py`).

    python benchmarks/tune.py [WORKLOAD ...]

dlstm runs a search with no pruning, and then the peer is given exactly the trials that it ran. The families are those
that nn.LSTM can train, plain or masked: gated blocks would flatter dlstm.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

import dlstm

SPACE = {
    "family": ["constrained", "skip", "feedback", "unconstrained", "stacked", "bidirectional"],
    "layers": [1, 2, 3, 4],
    "lookahead": {"min": 0, "max": 5},
}
# The task, its epochs, and the search's trials. Sizes and optimisers are the cards'.
WORKLOADS = {
    "reversal-short": ({"name": "reversal"}, 3, 64),
    "sine-short": ({"name": "sine", "samples": 2000}, 3, 48),
    "pos-short": ({"name": "pos", "treebank": "French-ParisStories"}, 2, 24),
    "sine-long": ({"name": "sine"}, 20, 9),
    "masked-lm-long": ({"name": "masked-lm"}, 2, 7),
}


def seconds(*words: object, folder: Path) -> float:
    """The time that Python takes with these arguments, from start to exit."""
    started = time.perf_counter()
    run = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True, cwd=folder)
    assert run.returncode == 0, run.stderr[-3000:]
    return time.perf_counter() - started


def compare_on(name: str, folder: Path) -> float:
    """Time both sides on one workload, print a row of the table, and return how many times faster dlstm was."""
    task, epochs, trials = WORKLOADS[name]
    search = SPACE | {"trials": trials, "finalists": 1, "sampler": "random", "pruner": "none"}
    sweep = {"task": task, "seeds": 1, "train": {"epochs": epochs, "patience": epochs}, "search": search}
    spec = folder / "sweep.yaml"
    spec.write_text(yaml.safe_dump(sweep))
    ours = seconds("-m", "dlstm", "sweep", spec, "--out", folder / "ours", folder=folder)
    rows = dlstm.Results(folder / "ours").trials
    listing = folder / "trials.json"
    listing.write_text(rows.write_json())
    theirs = seconds(Path(__file__).with_name("tune_peer.py").resolve(), spec, listing, folder, folder=folder)
    our_loss = rows["valid_loss"].median()
    their_loss = statistics.median(json.loads((folder / "losses.json").read_text()))
    print(
        f"{name:15}{len(rows):7}{ours:9.1f}{theirs:9.1f}{theirs / ours:7.2f}x{our_loss:11.3g}{their_loss:9.3g}",
        flush=True,
    )
    return theirs / ours


if __name__ == "__main__":
    print("workload        trials  dlstm s   Tune s   ratio  median validation loss")
    ratios = []
    for workload in sys.argv[1:] or WORKLOADS:
        with TemporaryDirectory() as scratch:
            ratios.append(compare_on(workload, Path(scratch)))
    print(f"geometric mean: {statistics.geometric_mean(ratios):.2f}x")
