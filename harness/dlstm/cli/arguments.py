"""The commands and their options."""

from argparse import ArgumentParser


def parser() -> ArgumentParser:
    dlstm = ArgumentParser(
        prog="dlstm",
        description="Architecture search for delayed LSTMs.",
        epilog="Start with: dlstm sweep quickstart --out runs/quickstart",
    )
    commands = dlstm.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")

    sweep = command("sweep", "train the architectures of a sweep file; the same command again resumes")
    sweep.add_argument("spec", metavar="SPEC", help="a sweep file, or the name of a shipped one, such as quickstart")
    sweep.add_argument("--out", metavar="DIR", help="the results folder (default: runs/ and the sweep's name)")
    _add_set(sweep, "override a value of the file, as in train.epochs=5; may be repeated")
    sweep.add_argument("--workers", type=int, metavar="N", help="how many workers (default: one for each GPU or core)")
    sweep.add_argument(
        "--trials-per-worker", type=int, metavar="N", help="the most at once (default: 32 on a GPU, 1 on a CPU)"
    )
    sweep.add_argument("--device", metavar="cpu|cuda", help="default: GPUs if there are any")
    sweep.add_argument("--address", metavar="HOST:PORT", help="a Ray cluster (default: a private Ray on this machine)")
    sweep.add_argument("--dry-run", action="store_true", help="check the file and list what would be trained")

    query = command("query", "run SQL over the tables trials, epochs and blocks")
    query.add_argument("folders", nargs="+", metavar="DIR", help="results folders")
    query.add_argument("sql", metavar="SQL", help='such as "SELECT architecture, valid_score FROM trials"')
    query.add_argument("--format", type=str.lower, choices=["table", "csv", "json", "parquet"], default="table")

    ui = command("ui", "serve MLflow's interface for a results folder, on loopback")
    ui.add_argument("--port", type=int, help="default: 5000, or any free port if that is taken")
    sync = command("sync", "fill an MLflow store from a results folder's Parquet")
    for each in ui, sync:
        each.add_argument("folder", metavar="DIR", help="a results folder")
    for each in sweep, sync:
        each.add_argument("--tracking-uri", metavar="URI", help="an MLflow store (default: mlflow.db in the folder)")

    export = command("export", "write a trained model as a folder that plain PyTorch runs")
    predict = command("predict", "run a trained model on a new table, text or CoNLL-U file")
    for each in export, predict:
        each.add_argument("folder", metavar="DIR", help="a results folder")
        each.add_argument("trial", metavar="TRIAL", help="a trial's number, or best")
    export.add_argument("--out", metavar="DIR", help="a new folder (default: exports/TRIAL in the results folder)")
    predict.add_argument("file", metavar="FILE", help="the new data")
    predict.add_argument("--task", metavar="FILE.py:CLASS", help="your own task, which is never imported unasked")
    _add_set(predict, "how the new file was saved, as in task.encoding=cp1252")
    return dlstm


def _add_set(command: ArgumentParser, purpose: str) -> None:
    command.add_argument("--set", dest="settings", action="append", default=[], metavar="KEY=VALUE", help=purpose)
