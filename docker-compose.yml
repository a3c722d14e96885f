# A Ray cluster and an MLflow server. `make cluster-sweep` brings them up and runs a sweep: see docs/clusters.md.
name: dlstm

x-service: &service
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

x-dlstm: &dlstm
  <<: *service
  build: .
  user: dlstm

x-timing: &timing
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 60s

x-node: &node
  <<: *dlstm
  shm_size: 2gb
  networks: [ray]
  environment:
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run `make .env` to make the secrets}
    RAY_USAGE_STATS_ENABLED: "0"
    RAY_worker_niceness: "0"

x-worker: &worker
  <<: *node
  depends_on:
    head: {condition: service_healthy}
  command:
    - ray
    - start
    - --block
    - --address=head:6379
    - --num-cpus=${WORKER_CPUS:-2}
    - --object-store-memory=2000000000
  healthcheck:
    <<: *timing
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:52365/api/local_raylet_healthz')"]

services:
  head:
    <<: *node
    command:
      - ray
      - start
      - --block
      - --head
      - --port=6379
      - --num-cpus=0  # it runs drivers, and no trials
      - --object-store-memory=2000000000
      - --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:${RAY_PORT:-8265}:8265"]
    volumes: [runs:/home/dlstm/runs]
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:8265/api/gcs_healthz')"]

  worker:
    <<: *worker
    deploy:
      replicas: ${WORKERS:-2}

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  mlflow:
    <<: *dlstm
    depends_on:
      postgres: {condition: service_healthy}
    networks: [ray, database]
    environment:
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?run `make .env` to make the secrets}
      MLFLOW_DISABLE_TELEMETRY: "true"
      MLFLOW_MODEL_CATALOG_URI: ""
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
    command:
      - mlflow
      - server
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --allowed-hosts=mlflow:*,localhost:*,127.0.0.1:*
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=./artifacts
    ports: ["127.0.0.1:${MLFLOW_PORT:-5000}:5000"]
    volumes: [artifacts:/home/dlstm/artifacts]
    healthcheck:
      <<: *timing
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://localhost:5000/health')"]

  postgres:
    <<: *service
    image: postgres:17
    user: postgres
    networks: [database]
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: *password
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      <<: *timing
      test: [CMD, pg_isready, --host=localhost, --username=mlflow]

networks:
  ray:
  database: {internal: true}

volumes:
  runs:
  artifacts:
  database:
