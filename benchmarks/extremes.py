"""The model's functions far from the usual shapes, against nn.LSTM: python benchmarks/extremes.py

Each figure is the least of several runs, with the two sides alternating.
"""

import time
from collections.abc import Callable
from functools import partial

import torch

import dlstm

Work = Callable[[], object]

# Batch, steps, inputs, layers, width and threads.
SHAPES = [
    (1, 1, 8, 1, 32, 1),
    (1, 5000, 8, 1, 32, 1),
    (1, 5000, 8, 3, 128, 1),
    (16, 5000, 8, 2, 48, 1),
    (16, 5000, 8, 2, 48, 2),
    (1, 100, 64, 1, 1024, 1),
    (1, 100, 64, 1, 1024, 2),
    (4, 100, 64, 1, 1024, 2),
    (32, 50, 64, 1, 1024, 1),
    (32, 50, 64, 1, 1024, 2),
    (32, 50, 2000, 1, 64, 1),
    (2048, 10, 8, 2, 24, 2),
]


def timed_against(ours: Work, theirs: Work) -> str:
    """Two columns: our least time in ms, and how many times faster than theirs that is."""
    times: list[list[float]] = [[], []]
    while len(times[0]) < 3 or sum(map(sum, times)) < 0.5:
        for work, seconds in zip((ours, theirs), times, strict=True):
            started = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - started)
    return f"{1e3 * min(times[0]):10.2f}{min(times[1]) / min(times[0]):7.2f}x"


def train(run: Work) -> None:
    run().sum().backward()


def compare_passes(batch: int, steps: int, inputs: int, layers: int, width: int, threads: int) -> str:
    """The columns for a forward pass, and for both passes."""
    torch.set_num_threads(threads)
    lstm, x = torch.nn.LSTM(inputs, width, layers), torch.randn(batch, steps, inputs)
    net, time_first = dlstm.flatten(lstm), x.transpose(0, 1).contiguous()
    runs = partial(net, x), lambda: lstm(time_first)[0]
    with torch.no_grad():
        torch.testing.assert_close(runs[0](), runs[1]().transpose(0, 1), atol=1e-4, rtol=1e-4)
        forward = timed_against(*runs)
    return forward + timed_against(*(partial(train, run) for run in runs))


@torch.no_grad()
def compare_others(layers: int, width: int) -> str:
    """The columns for build, flatten, unflatten and one step of a stream."""
    torch.set_num_threads(1)
    make = partial(torch.nn.LSTM, 8, width, layers)
    lstm, x = make(), torch.randn(1, 8)
    net, cells = dlstm.flatten(lstm), [torch.nn.LSTMCell(width if layer else 8, width) for layer in range(layers)]
    states = [None] * layers

    def step_cells() -> None:
        below = x
        for layer, cell in enumerate(cells):
            below, _ = states[layer] = cell(below, states[layer])

    build = partial(dlstm.build, dlstm.Architecture("constrained", layers=layers, width=width), 8)
    pairs = [(build, make), (partial(dlstm.flatten, lstm), make), (partial(dlstm.unflatten, net), make)]
    return "".join(timed_against(*pair) for pair in [*pairs, (partial(net.stream().step, x), step_cells)])


if __name__ == "__main__":
    print(f"{'batch steps inputs layers width threads':40}{'forward ms':>18}{'and backward':>18}")
    for shape in SHAPES:
        print(f"{''.join(f'{each:6}' for each in shape):40}{compare_passes(*shape)}", flush=True)
    print("\nAgainst making an nn.LSTM, and against a loop of nn.LSTMCell")
    print(f"{'layers width':12}" + "".join(f"{name:>18}" for name in ("build ms", "flatten", "unflatten", "stream")))
    for layers, width in (1, 32), (4, 64), (2, 1024):
        print(f"{layers:6}{width:6}{compare_others(layers, width)}", flush=True)
