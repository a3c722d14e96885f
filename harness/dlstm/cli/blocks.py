"""`dlstm blocks`: say which off-diagonal blocks the task needs, and which taps a network uses."""

from argparse import ArgumentParser, Namespace

from dlstm.analysis.block_findings import BlockFindings
from dlstm.analysis.blocks import Blocks
from dlstm.analysis.taps import TapFindings
from dlstm.analysis.unsettled import distinct_points
from dlstm.analysis.verdicts import PENALTIES
from dlstm.cli.arguments import add_folder, add_margin, add_set
from dlstm.cli.output import console, print_answers, table
from dlstm.cli.training import add_resource_options, resource_options, training_command
from dlstm.spec.fields import whole

_DEFAULT_TOP = 12


def add_arguments(command: ArgumentParser) -> None:
    """Add this command's arguments."""
    add = command.add_argument
    add_folder(command)
    purpose = "only this family or architecture (default: all that have extra blocks, and the best that has taps)"
    add("--architecture", default="", metavar="NAME", help=purpose)
    add("--top", default=_DEFAULT_TOP, metavar="N", help=f"the most architectures for a task variant ({_DEFAULT_TOP})")
    add_margin(command)
    add("--study", action="store_true", help="first train what the verdicts need, into DIR/study")
    add("--relax", action="store_true", help="a study that frees the empty blocks of the constrained networks")
    add("--penalties", nargs="+", default=PENALTIES, metavar="P", help=f"of the study (default: {PENALTIES})")
    add("--sweep", metavar="SPEC", help="the sweep file, for a study of your own task, or of data that has moved")
    add_set(command, "as was given with that sweep file")
    add_resource_options(command)


def run(arguments: Namespace) -> None:
    """Run a study if one is asked for, and print what the folder shows about its networks' blocks."""
    top = whole(1, 10**9)("top", arguments.top)
    if arguments.study or arguments.relax:
        _run_study(arguments)
    blocks = Blocks(arguments.folder, margin=arguments.margin)
    networks = blocks.networks(architecture=arguments.architecture, most=top)
    bands = blocks.bands(architecture=arguments.architecture, most=top)
    taps = blocks.taps(architecture=arguments.architecture, most=top if arguments.architecture else 1)

    out = console()
    for band in bands:
        out.print(band.sentence(), "\n", sep="")
    shown: list[TapFindings | BlockFindings] = [*taps, *networks]
    for network in shown:
        out.print(network.title, style="bold")
        out.print(network.legend(), "", table(*network.text_table()), "", sep="\n")
        out.print("\n".join(network.sentences()) + "\n", soft_wrap=True)
    print_answers(out, {}, distinct_points(point for network in networks for point in network.open_points()))
    if not shown and not bands:
        example = "{pattern: xxx/xxx/xxx, delay: 2}"
        out.print(f"No such ranked architecture has extra blocks. Add one to `architectures`, such as {example}.")


def _run_study(arguments: Namespace) -> None:
    with training_command():
        from dlstm.runner.block_study import study_blocks

        study_blocks(
            arguments.folder,
            spec=arguments.sweep,
            settings=arguments.settings,
            architecture=arguments.architecture,
            penalties=arguments.penalties,
            relax=arguments.relax,
            margin=arguments.margin,
            **resource_options(arguments),
        )
