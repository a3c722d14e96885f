"""`dlstm.report`: fills the template `dashboards/report.html`, and writes the page."""

import errno
import os
import shlex
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path

import jinja2

from dlstm.analysis.blocks import Blocks
from dlstm.analysis.comparison import compare
from dlstm.analysis.folders import open_folders
from dlstm.report.canvas import styled
from dlstm.report.sections import failure_table, task_grids, variant_section
from dlstm.results.reader import Results
from dlstm.spec.files import DASHBOARDS
from dlstm.support.errors import DlstmError, SpecError, suggestion
from dlstm.support.files import write_atomically

# These keep the page small and quick, whatever the sweep's size.
_MOST_VARIANTS = 12
_MOST_WITH_EVERY_PLOT = 3


def report(
    folder: Results | str | Path,
    out: str | Path | None = None,
    *,
    variant: str = "",
    margin: str | float | None = None,
) -> Path:
    """Write a self-contained HTML report about a results folder, and return its path.

    Args:
        folder: A results folder, as a path or as `dlstm.Results`.
        out: The file to write, whose name ends in `.html` or `.htm`. By default it is `report.html` in the folder.
        variant: Detail only the task variants whose label contains this text. The first twelve get answers and a
            ranking, and the first three get every plot.
        margin: How much worse a score may be and still count as the same, as for `dlstm.compare`.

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
    page = _page(results, variant, margin).encode()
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


def _page(results: Results, variant: str, margin: str | float | None) -> str:
    labels = _chosen_labels(results, variant)
    sweep_file = _sweep_file(results)
    blocks = Blocks(results, margin=margin)
    trials = results.trials
    baseline = "bidirectional" if "bidirectional" in blocks.without_study.ranked["family"] else None
    comparison = compare(results, baseline=baseline, margin=margin)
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
        sections=sections,
        variants_left_out=len(labels) - len(sections),
        grids=grids,
        failures=failure_table(results),
        sweep_file=sweep_file,
        new_folder=shlex.quote(f"runs/{results.manifest['name']}-again"),
    )


def _chosen_labels(results: Results, variant: str) -> list[str]:
    """Return the variants' labels that contain this text. One that equals it comes first, to get every plot."""
    known = results.manifest["variants"]
    labels = [label for label in known if variant.lower() in label.lower()]
    if not labels:
        raise SpecError("variant", variant, f"is in no variant's label. {suggestion(variant, known)}")
    return sorted(labels, key=lambda label: label.lower() != variant.lower())


def _sweep_file(results: Results) -> str | None:
    """Return the text of the folder's sweep file, or None if the folder has lost it."""
    if not os.path.lexists(results.path / "sweep.yaml"):
        return None
    return results.folder.sweep_text()
