"""Compiles each variant of the Triton kernels for one GPU architecture, and prints the shared memory that it needs.

A script, because the tests' own process may have put Triton into its interpreter.
"""

import json
import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from dlstm.kernels.cuda import function

INTEGERS = {"steps", "batch", "layers", "slots", "width", "first_step", "end_step", "first_phase", "end_phase"}
TABLES = {"sources", "readers", "hold"}


def shared_bytes(kernel, options, capability):
    constants = {name: value for name, value in options.items() if name.isupper()}
    kinds = {"constexpr": constants, "i32": INTEGERS, "*i32": TABLES}
    signature = {name: next((k for k, names in kinds.items() if name in names), "*fp32") for name in kernel.arg_names}
    # As for a width that is a multiple of 16, whose loads are vectorised and so buffered.
    aligned = [i for i, name in enumerate(kernel.arg_names) if "*" in signature[name] or name == "width"]
    source = ASTSource(kernel, signature, constants, {(i,): [["tt.divisibility", 16]] for i in aligned})
    launch = {name: value for name, value in options.items() if name not in constants}
    return triton.compile(source, GPUTarget("cuda", capability, 32), launch).metadata.shared


if __name__ == "__main__":
    needs = {}
    # The most groups need the most memory, and the gated code contains the ungated.
    for groups, gated, precision in (8, True, "tf32x3"), (8, True, "bf16"), (4, False, "tf32"):
        launch = function.KernelLaunch(True, groups, gated, precision)
        for kernel, depth in (function.forward, function.FORWARD_DEPTH), (function.backward, function.BACKWARD_DEPTH):
            needs[f"{kernel.__name__} {launch}"] = shared_bytes(kernel, launch.options(depth), int(sys.argv[1]))
    print(json.dumps(needs))
