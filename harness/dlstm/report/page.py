"""`dlstm.report`: gathers what the page shows, and fills the template in `dashboards/`."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import polars as pl
from matplotlib.figure import Figure

from dlstm.analysis.answers import answers
from dlstm.analysis.blocks import BandFindings, BlockFindings, Blocks
from dlstm.analysis.comparison import Comparison, compare
from dlstm.analysis.conditions import HAS_SCORE
from dlstm.analysis.matrices import recurrent_strengths
from dlstm.analysis.query import query
from dlstm.analysis.ranking import IS_RANKED, winners
from dlstm.analysis.sheets import Sheet, cost_sheet, field, heading, score_sheet
from dlstm.analysis.words import with_interval
from dlstm.report import block_plots, score_plots
from dlstm.report.canvas import PALETTE, as_address, styled
from dlstm.results.reader import Results, reading
from dlstm.spec.files import DASHBOARDS
from dlstm.support.errors import SpecError, suggestion

# These keep the page small and quick, whatever the sweep's size.
_MOST_VARIANTS = 12
_MOST_IN_FULL = 3
_MOST_ROWS = 25
_MOST_GRID_ROWS = 200
_MOST_NETWORKS = 3


class Part(NamedTuple):
    title: str
    caption: str = ""
    image: str | None = None
    sheets: Sequence[Sheet] = ()
    sentences: Sequence[str] = ()


def report(
    folder: Results | str | Path,
    out: str | Path | None = None,
    *,
    variant: str = "",
    margin: str | float | None = None,
) -> Path:
    """Write the page, by default as `report.html` in the folder. It details the variants whose label has `variant`."""
    blocks = Blocks(folder, margin=margin)
    results, trials = blocks.results, blocks.results.trials
    if not (labels := [label for label in results.manifest["variants"] if variant.lower() in label.lower()]):
        raise SpecError("variant", variant, f"is in no label. {suggestion(variant, results.manifest['variants'])}")
    baseline = "bidirectional" if "bidirectional" in blocks.own.ranked["family"] else None
    found = compare(results, baseline=baseline, margin=margin)
    with styled():
        sections = [
            _section(label, found, blocks, trials, in_full=index < _MOST_IN_FULL)
            for index, label in enumerate(labels[:_MOST_VARIANTS])
        ]
        grids = list(_grids(found.table.filter(HAS_SCORE)))
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    page = environment.from_string(files(DASHBOARDS).joinpath("report.html").read_text(encoding="utf-8")).render(
        manifest=results.manifest,
        written=datetime.now(UTC),
        counts=trials["status"].value_counts().sort("status").rows(),
        sections=sections,
        left_out=len(labels) - len(sections),
        grids=grids,
        failures=_failures(results),
        sweep_file=(results.path / "sweep.yaml").read_text(encoding="utf-8"),
        folder=shlex.quote(results.manifest["name"]),
    )
    target = results.path / "report.html" if out is None else Path(out).expanduser()
    target.write_text(page, encoding="utf-8")
    return target


def _section(label: str, found: Comparison, blocks: Blocks, trials: pl.DataFrame, in_full: bool) -> dict[str, Any]:
    group, networks = found.table.filter(variant=label), blocks.networks(variant=label, most=_MOST_NETWORKS)
    scored = group.filter(HAS_SCORE)
    searched = trials.filter(pl.col("valid_score").is_not_null(), variant=label, origin="search")
    parts = [] if scored.is_empty() else list(_ranking(group, scored))
    if in_full and not scored.is_empty():
        parts += _plot("Score against cost", "The line is the Pareto front.", score_plots.pareto(scored))
        parts += _curves(scored.head(len(PALETTE)), blocks.results)
        parts += _insides(scored, blocks.results, networks, blocks.bands(variant=label, most=1))
    if in_full and not searched.is_empty():
        from dlstm.report.search_plots import search_progress  # Optuna is slow to import

        parts += _plot("The search", "On one seed: these scores only choose the finalists.", search_progress(searched))
    return {
        "label": label,
        "heading": label if group.is_empty() else heading(group),
        "notes": blocks.results.manifest["notes"].get(label, []),
        "answers": {} if scored.is_empty() else answers(found, group, networks),
        "parts": parts,
        "in_full": in_full,
    }


def _ranking(group: pl.DataFrame, scored: pl.DataFrame) -> Iterator[Part]:
    caption = "The best of each family, chosen on validation. Bars and the baselines' bands are 95% intervals."
    yield from _plot("Score against delay", caption, score_plots.against_delay(scored))
    top = group.head(_MOST_ROWS)
    cut = f" These are the first {_MOST_ROWS} of {len(group):,}." * (len(group) > _MOST_ROWS)
    caption = f"Ranked on validation. ± is a 95% interval, and * marks a find of the search.{cut}"
    yield Part("Ranking", caption, sheets=[score_sheet(top, with_margin=False), cost_sheet(top)])


def _curves(best: pl.DataFrame, results: Results) -> list[Part]:
    def read() -> pl.DataFrame:
        tables = results.scan()
        chosen = tables["trials"].filter(pl.col("config").is_in(best["config"].to_list()), IS_RANKED)
        epochs = tables["epochs"].join(chosen.select("trial", "config"), "trial")
        return epochs.group_by("config", "epoch").agg(pl.col("train_loss", "valid_score").mean()).collect()

    caption = "The best configurations: means over the seeds that were still training."
    return _plot("Learning curves", caption, score_plots.learning_curves(best, reading([results], read)))


def _insides(
    scored: pl.DataFrame, results: Results, networks: Sequence[BlockFindings], bands: Sequence[BandFindings]
) -> Iterator[Part]:
    row = winners(scored).row(0, named=True)
    has_matrix = row["family"] != "bidirectional" and results.has_weights(row["best_trial"])
    strengths = recurrent_strengths(results, row["best_trial"], row) if has_matrix else None
    caption = f"Trial {row['best_trial']}. Skips are on the right, feedback is on the left, and a gated link is dashed."
    yield from _plot("The winner", caption, block_plots.winner(row, strengths))
    for network in networks:
        image = as_address(block_plots.block_maps(network.table, network.growth))
        title = f"Blocks of {network.evidence.row['name']}"
        yield Part(title, network.key(), image, [network.sheet()], list(network.sentences()))
    for band in bands:
        image = as_address(block_plots.ordered_matrix(band.bands[0].matrix))
        yield Part("Has a full matrix become a stack?", band.sentence(), image)


def _grids(scored: pl.DataFrame) -> Iterator[Part]:
    """Across the variants of each task."""
    for (task,), kinds in score_plots.by_kind(scored).group_by("task", maintain_order=True):
        if kinds["variant"].n_unique() > 1:
            shown, rows = score_plots.commonest(kinds), winners(kinds).head(_MOST_GRID_ROWS).to_dicts()
            for row in rows:
                cells = kinds.filter(pl.col("kind").is_in(shown), variant=row["variant"]).to_dicts()
                row |= dict.fromkeys(shown) | {cell["kind"]: with_interval(cell, "test_score") for cell in cells}
            columns = [field("variant", is_words=True), *map(field, shown), field("name", "winner", is_words=True)]
            caption = f"Test {kinds['metric'][0]}, for each family, number of layers and delay."
            image = None if (figure := score_plots.over_the_grid(kinds)) is None else as_address(figure)
            yield Part(f"{task}, over its options", caption, image, [Sheet.of(rows, columns)])


def _failures(results: Results) -> Sheet:
    rows = query([results], "failures").head(_MOST_ROWS).with_columns(pl.col("error").str.head(500)).to_dicts()
    words = field("status", is_words=True), field("error", is_words=True)
    return Sheet.of(rows, [*words, field("trials"), field("first_trial", "first")])


def _plot(title: str, caption: str, figure: Figure | None) -> list[Part]:
    return [] if figure is None else [Part(title, caption, as_address(figure))]
