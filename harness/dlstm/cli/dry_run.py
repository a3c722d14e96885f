"""What `--dry-run` prints."""

from dlstm.analysis.words import lookahead_text, shown
from dlstm.cli.output import console, table
from dlstm.runner.plan import Plan
from dlstm.runner.variant import Variant
from dlstm.search.space import Space
from dlstm.spec.dimension import Dimension
from dlstm.spec.train import PLATEAU, values_by_option


def print_plan(plan: Plan) -> None:
    """Print each variant's data, training options, listed architectures and search."""
    for variant in plan.variants:
        _print_task(variant)
        _print_training(variant, plan.sweep.seeds)
        if variant.space:
            _print_search(variant.space)
        console().print()
    console().print(f"At most {plan.most_trials:,} trials in all.")


def _print_task(variant: Variant) -> None:
    data = variant.data
    options = [f"{name}={value}" for name, value in variant.options.items() if value is not None]
    splits = {"train": data.train, "validation": data.valid, "test": data.test}
    sizes = [f"{name} {len(split):,} ({split.lengths.sum():,})" for name, split in splits.items()]

    out = console()
    out.print(variant.label, style="bold")
    out.print(f"options: {', '.join(options)}")
    out.print(f"sequences (steps): {', '.join(sizes)}")
    for note in data.notes:
        out.print(f"  {note}")


def _print_training(variant: Variant, seeds: int) -> None:
    """The options that all trials share, and a table of the listed architectures with the options that vary."""
    values = values_by_option(variant.trains)
    varied = [name for name in values if len(values[name]) > 1]
    fixed = {name: values[name][0] for name in values if name not in varied}
    tuning_rates = variant.space.tuning_rates() if variant.space else []
    if tuning_rates:
        fixed.pop("learning_rate", None)

    out = console()
    out.print(f"train: {', '.join(f'{name}={value}' for name, value in fixed.items())}")
    if PLATEAU in values["schedule"]:
        out.print(f"Under {PLATEAU}, a network trains until it stops improving. train.max_epochs sets the most epochs.")
    out.print()
    if not variant.listed:
        return
    rows = []
    for architecture, train in variant.listed:
        options = [getattr(train, name) for name in varied]
        lookahead = lookahead_text(architecture.lookahead)
        rows.append([architecture.name, lookahead, variant.params(architecture), *options, seeds])
    out.print(table(["architecture", "lookahead", "params", *varied, "seeds"], rows, left=["architecture"]), "")
    if tuning_rates:
        out.print(f"Each first picks its learning rate from {', '.join(map(shown, tuning_rates))}, on one seed.")


def _print_search(space: Space) -> None:
    dimensions = space.search.dimensions
    out = console()
    finalists = space.search.options.finalists
    out.print(f"Search: {_method_text(space)}, then {finalists} {'finalist' if finalists == 1 else 'finalists'}, over")
    for name, dimension in dimensions.items():
        if name != "blocks" or "custom" in dimensions["family"].values:
            out.print(f"  {name}: {_values_text(dimension)}")


def _method_text(space: Space) -> str:
    options = space.search.options
    limits = []
    if options.trials:
        limits.append(f"{space.most_trials:,} trials")
    if options.minutes:
        limits.append(f"{options.minutes:g} minutes")
    how = "every configuration in full" if options.exhaustive else f"sampler {options.sampler}, pruner {options.pruner}"
    aim = f", for score and {options.cost}" if options.cost else ""
    return f"up to {' or '.join(limits)} ({how}{aim})"


def _values_text(dimension: Dimension) -> str:
    if dimension.from_range:
        return f"{dimension.values[0]} to {dimension.values[-1]} ({len(dimension.values)} values)"
    return ", ".join(map(str, dimension.values))
