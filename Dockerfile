# One image for the head, the workers and MLflow. On Linux, torch from PyPI runs on both CPUs and GPUs.
FROM python:3.11-slim

# Triton compiles a small launcher in C when it first runs on a GPU.
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir torch==2.13.0
COPY . /source
RUN pip install --no-cache-dir '/source[cluster]' && rm -rf /source

RUN useradd --create-home --uid 1000 dlstm
USER dlstm
WORKDIR /home/dlstm
# A volume takes its owner from the folder that it covers. With this file, Ray asks no cloud metadata address.
RUN mkdir runs artifacts && echo '{}' > ray_bootstrap_config.yaml
# Compile the CPU kernel once, and not in every new container.
ENV NUMBA_CACHE_DIR=/home/dlstm/.cache/numba
RUN python -c 'from dlstm.training.worker import Worker; Worker()'
