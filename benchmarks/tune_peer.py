"""A careful user's sweep: Ray Tune with warm actors, OptunaSearch, its MLflow callback, and the stock training script.

    python benchmarks/tune_peer.py SWEEP.yaml TRIALS.json FOLDER

It trains the rows of TRIALS.json. Ray starts without its dashboard, and Tune writes none of its optional logs.
"""

import json
import os
import secrets
import sys
from pathlib import Path

from dlstm.tracking.store import ENVIRONMENT

SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "2",  # so that a trial is always waiting for an actor
}
HERE = str(Path(__file__).parent)


def train(chosen, task, data, configs):
    """Tune's trainable: train the row that the search chose, and report each epoch."""
    if HERE not in sys.path:
        sys.path.insert(0, HERE)
    import torch
    from ray import tune

    from dlstm.training.device_data import DeviceData
    from stock import StockTrial

    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    config, seed = configs[chosen["row"]]
    torch.manual_seed(seed)
    device_data = DeviceData(task, data)
    trial = StockTrial(config, device_data)
    for epoch in range(1, config.train.epochs + 1):
        trial.optimizer.param_groups[0]["lr"] = config.train.rate_in(epoch)
        figures = {"loss": trial.epoch()}
        if epoch == config.train.epochs:
            figures["test_loss"] = trial.evaluate(device_data.test)
        tune.report(figures)


def main(spec: str, trials: str, folder: str) -> None:
    """Train every row of the file `trials`, and write their last validation losses into the folder."""
    os.environ.update(ENVIRONMENT | SETTINGS, RAY_AUTH_TOKEN=secrets.token_hex(32))
    import ray
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search.optuna import OptunaSearch

    from dlstm.cluster.ray_internals import loopback_only
    from dlstm.results.reader import config_of
    from dlstm.runner.api import plan_sweep

    with loopback_only():
        ray.init("local", include_dashboard=False, log_to_driver=False)
    [variant] = plan_sweep(spec).variants
    configs = [(config_of(row), row["seed"]) for row in json.loads(Path(trials).read_text())]
    search = OptunaSearch(points_to_evaluate=[{"row": row} for row in range(len(configs))])
    results = tune.Tuner(
        tune.with_parameters(train, task=variant.task, data=variant.data, configs=configs),
        param_space={"row": tune.randint(0, len(configs))},
        tune_config=tune.TuneConfig(
            mode="min", metric="loss", search_alg=search, num_samples=len(configs), reuse_actors=True
        ),
        run_config=tune.RunConfig(
            storage_path=folder,
            verbose=0,
            callbacks=[MLflowLoggerCallback(f"sqlite:///{folder}/mlflow.db", experiment_name="peer")],
        ),
    ).fit()
    assert not results.errors, results.errors
    Path(folder, "losses.json").write_text(json.dumps([result.metrics["loss"] for result in results]))


if __name__ == "__main__":
    main(*sys.argv[1:])
