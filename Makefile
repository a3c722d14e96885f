PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: quickstart test quick-test lint reference check-wheel cluster-test cluster-sweep install gpu-test gpu-benchmark

quickstart: install
	$(BIN)/dlstm sweep quickstart --out runs/quickstart

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --durations 10

# For daily work: under a minute.
quick-test: install
	$(BIN)/pytest --numprocesses 2 -m 'not slow'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: install
	$(BIN)/python docs/generate_reference.py

check-wheel: install
	bash .ci/check-wheel $(BIN)/python

# Needs root, docker-compose, PostgreSQL and iproute2, and no Docker engine.
cluster-test: install
	$(BIN)/pytest tests/compose -rP

# Brings up docker-compose.yml, and runs a shipped sweep on it.
SWEEP ?= quickstart
cluster-sweep: .env
	docker compose up --build --wait
	docker compose exec head dlstm sweep '$(SWEEP)' --address auto --tracking-uri http://mlflow:5000

.env:
	umask 077 && $(PYTHON) -c 'from secrets import token_hex as secret; \
	print(f"RAY_AUTH_TOKEN={secret()}\nPOSTGRES_PASSWORD={secret()}")' > $@.new && mv $@.new $@

# These two use the Python that is there, and need no Ray, Optuna, polars, MLflow or network.
BARE := build/bare
gpu-test: $(BARE)
	$(PYTHON) -c 'import torch; assert torch.cuda.is_available(), "torch sees no GPU"'
	PYTHONPATH=$(BARE) $(PYTHON) -m pytest tests/models/test_backends.py tests/training/test_worker.py -k 'not numba and not reference'

gpu-benchmark: $(BARE)
	PYTHONPATH=harness:$(BARE) $(PYTHON) benchmarks/training.py --device cuda

# Stands in for an install, which gives the task cards their package name.
$(BARE):
	mkdir -p $@ && ln -s ../../tasks $@/dlstm_task_cards

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --no-compile torch==2.13.0 --editable '.[dev,cluster]'
	touch $@
