"""`dlstm blocks`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import redirect_stdout

from dlstm.analysis.blocks import Blocks
from dlstm.analysis.verdicts import PENALTIES
from dlstm.cli.arguments import add_folder, add_resources, add_set
from dlstm.cli.output import console, table
from dlstm.spec.fields import whole

_MOST = 12


def add_arguments(command: ArgumentParser) -> None:
    add = command.add_argument
    add_folder(command)
    add("--architecture", default="", metavar="NAME", help="only this family or architecture")
    add("--top", default=_MOST, metavar="N", help=f"the most architectures shown for each task variant ({_MOST})")
    add("--margin", metavar="M", help="how much worse still keeps the score, such as 0.003 or 5%%")
    add("--study", action="store_true", help="first train what the verdicts need, into DIR/study")
    add("--relax", action="store_true", help="a study that frees the empty blocks of the constrained networks")
    add("--penalties", nargs="+", default=PENALTIES, metavar="P", help=f"of the study (default: {PENALTIES})")
    add("--sweep", metavar="SPEC", help="the sweep file, for a study whose task or data lies beside that file")
    add_set(command, "as was given with that sweep file")
    add_resources(command)


def run(arguments: Namespace) -> None:
    chosen = {"architecture": arguments.architecture, "most": whole(1, 10**9)("top", arguments.top)}
    if arguments.study or arguments.relax:
        from dlstm.runner.block_study import study_blocks

        options = "architecture", "margin", "relax", "penalties", "settings", "workers", "trials_per_worker", "device"
        with redirect_stdout(sys.stderr):
            study_blocks(
                arguments.folder,
                spec=arguments.sweep,
                address=arguments.address,
                **{name: getattr(arguments, name) for name in options},
            )
    found, out = Blocks(arguments.folder, margin=arguments.margin), console()
    networks, bands = found.networks(**chosen), found.bands(**chosen)
    for findings in bands:
        out.print(findings.sentence(), "\n", sep="")
    for network in networks:
        out.print(network.title, style="bold")
        out.print(network.key(), "", table(*network.sheet()), "", sep="\n")
        out.print("\n".join(network.sentences()) + "\n", soft_wrap=True)
    if not networks and not bands:
        example = "{pattern: xxx/xxx/xxx, delay: 2}"
        out.print(f"No such ranked architecture has extra blocks. Add one to `architectures`, such as {example}.")
