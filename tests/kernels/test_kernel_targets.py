"""The CPU kernel compiled for other processors than this one, and its cache."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from numba.core.codegen import get_host_cpu_features

import dlstm

pytestmark = pytest.mark.slow

CONTRACT = [
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "-x",
    "-k",
    "numba",
    Path(__file__).parents[1] / "models/test_backends.py",
]
GEOMETRY = "from dlstm.kernels.cpu import compiler; print(compiler.LANES, compiler.TILE_VECTORS)"


@pytest.mark.skipif(platform.machine() != "x86_64" or "+avx2" not in get_host_cpu_features(), reason="needs AVX2")
@pytest.mark.parametrize(
    ("cpu", "features", "geometry"),
    [("haswell", "+avx,+avx2,+fma", "8 2"), ("x86-64", "+sse2", "4 4")],
    ids=["AVX2", "the lanes and tiles of NEON"],
)
def test_the_contract_holds_with_narrower_vectors(cpu, features, geometry):
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    assert subprocess.check_output([sys.executable, "-c", GEOMETRY], env=environment, text=True).strip() == geometry
    run = subprocess.run(CONTRACT, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout


def test_a_second_process_compiles_nothing():
    dlstm.build(dlstm.Architecture("stacked"), 1)(torch.ones(1, 1, 1)).sum().backward()
    script = """
import torch, dlstm
from dlstm.kernels.cpu.function import backward, forward
for family in "bidirectional", "gated-feedback":
    net = dlstm.build(dlstm.Architecture(family, width=9), 4)
    net(torch.ones(2, 3, 4, requires_grad=True), [3, 1]).sum().backward()
    net(torch.ones(1, 1, 4))
print([(len(each.stats.cache_hits), len(each.stats.cache_misses)) for each in (forward, backward)])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[(1, 0), (1, 0)]"
