"""What `--dry-run` prints."""

from dlstm.analysis.words import lookahead_text, shown
from dlstm.cli.output import console, table
from dlstm.runner.plan import Plan, Variant
from dlstm.search.space import Space
from dlstm.spec.dimension import Dimension
from dlstm.spec.train import values_by_option


def print_plan(plan: Plan) -> None:
    out = console()
    for variant in plan.variants:
        data = variant.data
        out.print(variant.label, style="bold")
        out.print(
            f"options: {', '.join(f'{key}={value}' for key, value in variant.options.items() if value is not None)}"
        )
        splits = {"train": data.train, "validation": data.valid, "test": data.test}
        sizes = (f"{name} {len(split):,} ({split.lengths.sum():,})" for name, split in splits.items())
        out.print(f"sequences (steps): {', '.join(sizes)}")
        for note in data.notes:
            out.print(f"  {note}")
        _print_trials(variant, plan.sweep.seeds)
    out.print(f"At most {plan.most_trials:,} trials in all.")


def _print_trials(variant: Variant, seeds: int) -> None:
    out, first = console(), vars(variant.trains[0])
    varied = [name for name, values in values_by_option(variant.trains).items() if len(values) > 1]
    tuned = variant.space.tuning_rates() if variant.space else []
    fixed = [name for name in first if name not in varied and not (tuned and name == "learning_rate")]
    out.print(f"train: {', '.join(f'{name}={first[name]}' for name in fixed)}\n")
    if variant.listed:
        rows = (
            [each.name, lookahead_text(each.lookahead), variant.params(each), *(vars(train)[n] for n in varied), seeds]
            for each, train in variant.listed
        )
        out.print(table(["architecture", "lookahead", "params", *varied, "seeds"], rows, left=["architecture"]), "")
        if tuned:
            out.print(f"Each first picks its learning rate from {', '.join(map(shown, tuned))}, on one seed.")
    if variant.space:
        search = variant.space.search
        out.print(f"Search: {_method(variant.space)}, then {search.options.finalists} finalists, over")
        for name, dimension in search.dimensions.items():
            if name != "blocks" or "custom" in search.dimensions["family"].values:
                out.print(f"  {name}: {_values(dimension)}")
    out.print()


def _method(space: Space) -> str:
    options = space.search.options
    limits = [f"{space.most_trials:,} trials"] if options.trials else []
    limits += [f"{options.minutes:g} minutes"] if options.minutes else []
    how = "every configuration in full" if options.exhaustive else f"sampler {options.sampler}, pruner {options.pruner}"
    aim = f", for score and {options.cost}" if options.cost else ""
    return f"up to {' or '.join(limits)} ({how}{aim})"


def _values(dimension: Dimension) -> str:
    if dimension.from_range:
        return f"{dimension.values[0]} to {dimension.values[-1]} ({len(dimension.values)} values)"
    return ", ".join(map(str, dimension.values))
