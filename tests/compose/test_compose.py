"""docker-compose.yml without a Docker engine: its services' own commands and health checks, each on its own host.

`make cluster-test` runs these. They need root, docker-compose, PostgreSQL, iproute2 and dlstm's `cluster` extra.
"""

import json
import os
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

import dlstm
from compose.hosts import Host, Network
from helpers import command, finish, trial_of
from processes import committed, hear, kill_tree, running, save, wait_for

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
SECRETS = {"RAY_AUTH_TOKEN": "token-for-this-test", "POSTGRES_PASSWORD": "password-for-this-test"}
JOBS, MLFLOW = "http://head:8265", "http://mlflow:5000"
ARCHITECTURE, TRAIN = {"family": "skip", "width": 4}, {"epochs": 10, "patience": 10, "batch_size": 8}
SWEEP = {"task": {"name": "troubled.py:Troubled"}, "train": TRAIN, "architectures": [ARCHITECTURE]}
COUNT_RUNS = """
import json, urllib.request
post = lambda path, **body: json.load(urllib.request.urlopen(urllib.request.Request(
    f"http://mlflow:5000/api/2.0/mlflow/{path}", json.dumps(body).encode(), {"Content-Type": "application/json"})))
experiments = [each["experiment_id"] for each in post("experiments/search", max_results=9)["experiments"]]
runs = post("runs/search", experiment_ids=experiments, filter="tags.`dlstm.trial` != ''")["runs"]
print(*(run["info"]["status"] for run in runs))
"""


def compose_config(**environment):
    arguments = ["docker-compose", "--env-file", os.devnull, "--profile", "gpu", "config", "--format", "json"]
    environment["PATH"] = os.environ["PATH"]
    return subprocess.run(arguments, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    config = compose_config(**SECRETS, WORKER_CPUS="1")
    assert config.returncode == 0, config.stderr
    return json.loads(config.stdout)["services"]


class Cluster:
    def __init__(self, network, services):
        self._network, self._services = network, services
        self.hosts = {"laptop": Host(network, "laptop")}
        self.hosts["laptop"].environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": SECRETS["RAY_AUTH_TOKEN"]}
        shutil.copy(ROOT / "tests/troubled.py", self.hosts["laptop"].home)

    def start(self, name, service, *flags, **environment):
        host, service = Host(self._network, name), self._services[service]
        self.hosts[name] = host
        host.environment |= service["environment"] | environment
        host.serve(*(service["command"] or _postgres_image(host)), *flags)

    def await_health(self, name, service):
        self.hosts[name].await_health(*self._services[service]["healthcheck"]["test"][1:])

    def refusal(self, host, *arguments, status, **environment):
        started = time.monotonic()
        said = command(*arguments, status=status, prefix=self.hosts[host].prefix(**environment)).stderr
        print(f"{time.monotonic() - started:.1f} s: {said}")
        return said


def _postgres_image(host):
    """What the entry point of PostgreSQL's image does with the service's environment."""
    host.home.chmod(0o777)
    script = """
        echo "$POSTGRES_PASSWORD" > password &&
        initdb -N -D data -U "$POSTGRES_USER" --pwfile password -A scram-sha-256 &&
        echo "CREATE DATABASE $POSTGRES_USER" | postgres --single -D data postgres &&
        echo "host all all all scram-sha-256" >> data/pg_hba.conf && exec postgres -D data -h '*' -k . -F
    """
    return ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "sh", "-c", script]


@pytest.fixture(scope="module")
def cluster(services, tmp_path_factory):
    names = ["laptop", "head", "postgres", "mlflow", "worker", "gpu-worker", "stale"]
    with Network(tmp_path_factory.mktemp("hosts"), names) as network:
        cluster = Cluster(network, services)
        for first, second in ("postgres", "head"), ("mlflow", "worker"):
            for name in first, second:
                cluster.start(name, name)
            for name in first, second:
                cluster.await_health(name, name)
        yield cluster


def test_the_file_is_safe_by_default(services):
    assert set(services) == {"head", "worker", "gpu-worker", "mlflow", "postgres"}
    for name, service in services.items():
        assert service["user"] in ("dlstm", "postgres")
        assert service["healthcheck"]["test"]
        assert {port["host_ip"] for port in service.get("ports", [])} <= {"127.0.0.1"}
        assert service.get("profiles") == (["gpu"] if name == "gpu-worker" else None)
        if name == "head" or "worker" in name:
            assert service["environment"]["RAY_AUTH_MODE"] == "token"
    for missing in SECRETS:
        assert missing in compose_config(**{key: value for key, value in SECRETS.items() if key != missing}).stderr


@pytest.mark.parametrize(
    ("host", "arguments", "environment", "status", "message"),
    [
        ("head", ["sweep", "--address=nobody:6379"], {}, 2, "cannot be reached"),
        ("head", ["sweep", "--address=head:8265"], {}, 2, "not Ray's head"),
        ("head", ["sweep", "--address=head:6379"], {"RAY_AUTH_TOKEN": "wrong"}, 1, "not accept this machine's token"),
        ("head", ["sweep", "--address=auto", "--device=cuda"], {}, 2, "there is no GPU"),
        ("laptop", ["sweep", "--address=head:6379"], {}, 2, "not part of that cluster"),
        ("laptop", ["submit", "--address=http://head:1"], {}, 2, "cannot be reached"),
        ("laptop", ["submit", f"--address={JOBS}"], {"RAY_AUTH_TOKEN": "wrong"}, 1, "not accept this machine's token"),
    ],
)
def test_a_mistake_is_explained(cluster, host, arguments, environment, status, message):
    assert message in cluster.refusal(host, *arguments, "quickstart", status=status, **environment)


def test_a_job_outlives_the_laptop_and_a_node_and_its_results_come_back(cluster):
    laptop, out = cluster.hosts["laptop"], cluster.hosts["head"].home / "runs/it's [mine]"
    slow = SWEEP | {"seeds": 12, "task": SWEEP["task"] | {"pause": 0.05}}
    save(laptop.home / "it's [mine].yaml", slow)
    options = "--address", JOBS, "--tracking-uri", MLFLOW, "--checkpoint-seconds", "0", "--trials-per-worker", "1"
    with running("submit", "it's [mine].yaml", *options, prefix=laptop.prefix(), stdout=subprocess.PIPE) as submit:
        hear(submit, "bytes  troubled.py")
        hear(submit, "complete")
        cluster.hosts["worker"].die()
        hear(submit, "A worker was lost")
        cluster.start("gpu-worker", "gpu-worker", "--num-gpus=1")  # it claims a GPU, and so trains on its CPU
        hear(submit, "has a GPU that its torch cannot use")
        kill_tree(submit.pid)
    assert committed(out) < 12
    wait_for(lambda: list(out.glob("trials/*-all.parquet")))

    command("fetch", "runs/it's [mine]", "--address", JOBS, "--out", "back", prefix=laptop.prefix())
    results = dlstm.Results(laptop.home / "back")
    assert results.trials.equals(dlstm.Results(out).trials)
    assert sorted(results.trials["seed"]) == list(range(1, 13))
    for row in results.trials.iter_rows(named=True):
        undisturbed = finish(trial_of(f"{ROOT}/tests/troubled.py:Troubled", ARCHITECTURE, row["seed"], **TRAIN))
        assert (row["valid_loss"], row["test_score"]) == (undisturbed.best.valid_loss, undisturbed.test_score)
        assert results.weights(row["trial"])
    runs = subprocess.check_output([*laptop.prefix(), "python", "-c", COUNT_RUNS], text=True)
    assert Counter(runs.split()) == {"FINISHED": 12}
    wait_for(lambda: not list(cluster.hosts["head"].home.glob("ray/session_2*/logs/*.zip")))


def test_a_node_with_another_dlstm_is_named(cluster, tmp_path):
    (release := tmp_path / "dlstm-9.9.dist-info").mkdir()
    (release / "METADATA").write_text("Name: dlstm\nVersion: 9.9\n")
    cluster.start("stale", "worker", PYTHONPATH=f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}")
    cluster.await_health("stale", "worker")
    said = cluster.refusal("head", "sweep", "quickstart", "--address=head:6379", "--device=cpu", status=1)
    assert "The node stale (192.0.2.7) has dlstm 9.9" in said
