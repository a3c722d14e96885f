"""What the report shows: its answers, plots and tables, as data for the template."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from dlstm.analysis.answers import MOST_NETWORKS, all_open_points, all_sentences
from dlstm.analysis.block_findings import BlockFindings
from dlstm.analysis.blocks import Blocks
from dlstm.analysis.comparison import Comparison
from dlstm.analysis.costs import CostKind
from dlstm.analysis.findings import Findings
from dlstm.analysis.matrices import recurrent_strengths
from dlstm.analysis.query import query
from dlstm.analysis.ranking import HAS_SCORE, IS_RANKED, winners
from dlstm.analysis.text_tables import TextTable, cost_table, heading, plain_column, score_table
from dlstm.analysis.unsettled import OpenPoint
from dlstm.analysis.words import with_interval
from dlstm.report import block_plots, score_plots
from dlstm.report.canvas import PALETTE, data_url
from dlstm.report.search_plots import search_progress
from dlstm.report.tap_plots import tap_use
from dlstm.results.reader import Results, reading

# These keep the page small and quick, whatever the sweep's size.
_MOST_ROWS = 25
_MOST_GRID_ROWS = 200
_MOST_NETWORKS_DRAWN = 3
_LONGEST_ERROR = 500


class Subsection(NamedTuple):
    """A plot or some tables of the report, under one title."""

    title: str
    caption: str = ""
    image: str | None = None  # a data URL
    tables: Sequence[TextTable] = ()
    sentences: Sequence[str] = ()


class VariantSection(NamedTuple):
    """All that the report says about one variant of a task."""

    label: str
    heading: str
    data_notes: Sequence[str]  # what was done with the data
    answers: dict[str, Sequence[str]]  # by question
    open_points: list[OpenPoint]
    subsections: list[Subsection]
    has_every_plot: bool


def variant_section(
    label: str, comparison: Comparison, blocks: Blocks, trials: pl.DataFrame, *, every_plot: bool
) -> VariantSection:
    """Return one variant's answers and ranking, and with `every_plot` its other plots too."""
    group = comparison.table.filter(variant=label)
    scored = group.filter(HAS_SCORE)
    searched = trials.filter(pl.col("valid_score").is_not_null(), variant=label, origin="search")
    answers: dict[str, Sequence[str]] = {}
    open_points: list[OpenPoint] = []
    subsections: list[Subsection] = []
    if not scored.is_empty():
        networks = blocks.networks(variant=label, most=_MOST_NETWORKS_DRAWN)
        answers = all_sentences(label, comparison, networks[:MOST_NETWORKS])
        open_points = all_open_points(label, comparison, networks[:MOST_NETWORKS])
        subsections += _ranking(group, scored, comparison.findings_by_group[label])
        if every_plot:
            subsections += _cost_and_curves(scored, comparison.cost, blocks.results)
            subsections += _inside_the_networks(scored, blocks, networks)
    if every_plot and not searched.is_empty():
        caption = "Each trial has one seed, so these scores only choose the finalists."
        subsections.append(Subsection("The search", caption, data_url(search_progress(searched))))
    return VariantSection(
        label=label,
        heading=label if group.is_empty() else heading(group),
        data_notes=blocks.results.manifest["notes"].get(label, []),
        answers=answers,
        open_points=open_points,
        subsections=subsections,
        has_every_plot=every_plot,
    )


def task_grids(comparison: Comparison) -> Iterator[Subsection]:
    """Yield a table, and heat maps where they fit, over the variants that share a task and a metric."""
    by_kind = score_plots.best_of_each_kind(comparison.table.filter(HAS_SCORE))
    for (task, metric), rows in by_kind.group_by("task", "metric", maintain_order=True):
        if rows["variant"].n_unique() == 1:
            continue
        figure = score_plots.over_task_options(rows)
        best = winners(rows).head(_MOST_GRID_ROWS)
        yield Subsection(
            title=f"{task}, over its options",
            caption=f"Test {metric}, for each family, number of layers and delay.",
            image=None if figure is None else data_url(figure),
            tables=[_grid_table(rows, best)],
            sentences=[
                f"{label}: {note}" for label in best["variant"] for note in comparison.score_notes.get(label, [])
            ],
        )


def failure_table(results: Results) -> TextTable:
    """Return the commonest causes for which trials diverged or failed."""
    failures = query([results], "failures").head(_MOST_ROWS).with_columns(pl.col("error").str.head(_LONGEST_ERROR))
    columns = [
        plain_column("status", left_aligned=True),
        plain_column("error", left_aligned=True),
        plain_column("trials"),
        plain_column("first_trial", "first"),
    ]
    return TextTable.of(failures.to_dicts(), columns)


def _ranking(group: pl.DataFrame, scored: pl.DataFrame, findings: Findings) -> Iterator[Subsection]:
    figure = score_plots.against_delay(scored, findings.lookahead)
    if figure is not None:
        caption = "The best of each family, chosen on validation. Bars and the baselines' bands are 95% intervals."
        if findings.lookahead is not None:
            caption += " The lookahead is judged on the networks that have rings."
        yield Subsection("Score against delay", caption, data_url(figure))
    top = group.head(_MOST_ROWS)
    caption = "Ranked on validation. ± is a 95% interval, and * marks an architecture that the search found."
    if len(group) > len(top):
        caption += f" These are the first {len(top)} of {len(group):,}."
    yield Subsection("Ranking", caption, tables=[score_table(top), cost_table(top)])


def _cost_and_curves(scored: pl.DataFrame, cost: CostKind, results: Results) -> Iterator[Subsection]:
    figure = score_plots.against_cost(scored, cost)
    if figure is not None:
        caption = "The line is the Pareto front of the networks that can stream."
        yield Subsection("Score against cost", caption, data_url(figure))
    best = scored.head(len(PALETTE))

    def mean_curves() -> pl.DataFrame:
        tables = results.scan()
        trials = tables["trials"].filter(pl.col("config").is_in(best["config"].to_list()), IS_RANKED)
        epochs = tables["epochs"].join(trials.select("trial", "config"), "trial")
        return epochs.group_by("config", "epoch").agg(pl.col("train_loss", "valid_score").mean()).collect()

    curves = reading([results], mean_curves)
    if not curves.is_empty():  # a repaired folder may have lost them
        caption = "The best configurations, as means over the seeds that were still training."
        yield Subsection("Learning curves", caption, data_url(score_plots.learning_curves(best, curves)))


def _inside_the_networks(
    scored: pl.DataFrame, blocks: Blocks, networks: Sequence[BlockFindings]
) -> Iterator[Subsection]:
    best = scored.row(0, named=True)
    trial = best["best_trial"]
    strengths = None
    if best["family"] != "bidirectional" and blocks.results.has_weights(trial):
        strengths = recurrent_strengths(blocks.results, trial, best)
    caption = f"Trial {trial}. Skips are on the right, feedback is on the left, and a gated link is dashed."
    yield Subsection("The winner", caption, data_url(block_plots.winner(best, strengths)))
    for network in networks:
        yield Subsection(
            title=f"Blocks of {network.evidence.row['name']}",
            caption=network.legend(),
            image=data_url(block_plots.block_maps(network.table, network.growth)),
            tables=[network.text_table()],
            sentences=list(network.sentences()),
        )
    for taps in blocks.taps(variant=best["variant"], most=1):
        image = data_url(tap_use(taps.table))
        yield Subsection(
            f"Taps of {taps.row['name']}", "Means over the seeds.", image, sentences=list(taps.sentences())
        )
    for findings in blocks.bands(variant=best["variant"], most=1):
        image = data_url(block_plots.ordered_matrix(findings.bands[0].matrix))
        yield Subsection("Has a full matrix become a stack?", findings.sentence(), image)


def _grid_table(by_kind: pl.DataFrame, best: pl.DataFrame) -> TextTable:
    """Return the test score of each common kind of architecture, for the variant of each row of `best`."""
    kinds = score_plots.commonest_kinds(by_kind)
    rows = []
    for variant, winner in best.select("variant", "name").rows():
        entries = by_kind.filter(pl.col("kind").is_in(kinds), variant=variant).to_dicts()
        scores = {entry["kind"]: with_interval(entry, "test_score") for entry in entries}
        rows.append({"variant": variant, "winner": winner} | {kind: scores.get(kind) for kind in kinds})
    columns = [
        plain_column("variant", left_aligned=True),
        *map(plain_column, kinds),
        plain_column("winner", left_aligned=True),
    ]
    return TextTable.of(rows, columns)
