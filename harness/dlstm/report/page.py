"""`dlstm.report`: fills the template `dashboards/report.html`, and writes the page."""

import errno
import os
import shlex
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import jinja2

from dlstm.analysis.answers import report_comparison
from dlstm.analysis.blocks import Blocks
from dlstm.analysis.comparison import Comparison
from dlstm.analysis.folders import chosen_labels, open_folders
from dlstm.analysis.words import OPEN_QUESTION
from dlstm.report.canvas import styled
from dlstm.report.sections import failure_table, task_grids, variant_section
from dlstm.results.reader import Results
from dlstm.spec.files import DASHBOARDS
from dlstm.support.errors import DlstmError, SpecError
from dlstm.support.files import write_atomically

# These keep the page small and quick, whatever the sweep's size.
_MOST_VARIANTS = 12
_MOST_WITH_EVERY_PLOT = 3


def report(
    folder: Results | str | Path,
    out: str | Path | None = None,
    *,
    variant: str = "",
    baseline: str | None = None,
    margin: str | float | None = None,
    cost: str | None = None,
) -> Path:
    """Write a self-contained HTML report about a results folder, and return its path.

    Args:
        folder: A results folder, as a path or as `dlstm.Results`.
        out: The file to write, whose name ends in `.html` or `.htm`. By default it is `report.html` in the folder.
        variant: Detail only the task variants whose label contains this text. The first twelve get answers and a
            ranking, and the first three get every plot.
        baseline: What the ranking's differences are taken from, as for `dlstm.compare`. By default it is the best
            Bi-LSTM, or else the best network.
        margin: How much worse a score may be and still count as the same, as for `dlstm.compare`.
        cost: The cost for the Pareto front and the cheapest network, as for `dlstm.compare`.

    Example:
        >>> import dlstm
        >>> dlstm.report("runs/quickstart").name
        'report.html'
    """
    [results] = open_folders(folder)
    target = results.path / "report.html" if out is None else _checked_out(out)
    # The results folder may be someone else's, so a link in it is replaced. A link elsewhere is the user's own.
    replace = target.parent.resolve().is_relative_to(results.path.resolve())
    _check_writable(target, replace=replace)
    labels = chosen_labels(results, variant)
    comparison = report_comparison(results, baseline, margin, cost)
    page = _page(labels, comparison, Blocks(results, margin=margin)).encode()
    try:
        if replace:
            write_atomically(target, page)
        else:
            target.write_bytes(page)
    except OSError as error:
        raise _cannot_write(target, error.errno) from None
    return target


def _checked_out(out: str | Path) -> Path:
    """Return the path that a user gave for the page, if it can be that of an HTML file."""
    target = Path(out).expanduser()
    if target.is_dir():
        raise SpecError("--out", str(out), f"is a folder. Name a file, such as {target / 'report.html'}.")
    if target.suffix.lower() not in (".html", ".htm"):
        remedy = f"Use a name that ends in .html, such as {target.with_name(f'{target.stem}.html')}."
        if target.suffix.lower() == ".pdf":
            remedy += " For a PDF, print that page from a browser."
        raise SpecError("--out", str(out), f"the report is an HTML page. {remedy}")
    if not target.parent.is_dir():
        raise SpecError("--out", str(out), f"there is no folder {target.parent}. Create it, or choose another.")
    return target


def _check_writable(target: Path, *, replace: bool) -> None:
    """Refuse a target that cannot be written, before the work of drawing the page."""
    if target.is_dir() and not target.is_symlink():
        raise _cannot_write(target, errno.EISDIR)
    overwrites = target.exists() and not replace
    if not os.access(target if overwrites else target.parent, os.W_OK):
        raise _cannot_write(target, errno.EACCES)


def _cannot_write(target: Path, code: int | None) -> DlstmError:
    cause = os.strerror(code or errno.EIO)
    remedy = "Name a file in a folder that you can write to, as in --out ~/report.html."
    return DlstmError(f"The report cannot be written to {target} ({cause}). {remedy}")


def _page(labels: Sequence[str], comparison: Comparison, blocks: Blocks) -> str:
    results = blocks.results
    sweep_file = _sweep_file(results)
    trials = results.trials
    with styled():
        sections = [
            variant_section(label, comparison, blocks, trials, every_plot=index < _MOST_WITH_EVERY_PLOT)
            for index, label in enumerate(labels[:_MOST_VARIANTS])
        ]
        grids = list(task_grids(comparison))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(DASHBOARDS).joinpath("report.html").read_text(encoding="utf-8"))
    return template.render(
        manifest=results.manifest,
        written=datetime.now(UTC),
        status_counts=trials["status"].value_counts().sort("status").rows(),
        open_question=OPEN_QUESTION,
        sections=sections,
        variants_left_out=len(labels) - len(sections),
        grids=grids,
        failures=failure_table(results),
        sweep_file=sweep_file,
        new_folder=shlex.quote(f"runs/{results.manifest['name']}-again"),
    )


def _sweep_file(results: Results) -> str | None:
    """Return the text of the folder's sweep file, or None if the folder has lost it."""
    if not os.path.lexists(results.path / "sweep.yaml"):
        return None
    return results.folder.sweep_text()
