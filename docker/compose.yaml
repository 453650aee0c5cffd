# A Ray cluster on one machine. From the root of the checkout:
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docker/compose.yaml --profile gpu up --build --detach    # or --profile cpu
#   raycert submit sweep.yaml --address http://127.0.0.1:8265                  # output: /runs/NAME
#   docker compose -f docker/compose.yaml cp head:/runs/NAME .
name: raycert

x-node: &node
  image: raycert
  pull_policy: never
  init: true
  shm_size: 2gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a random secret, as with openssl rand -hex 32}

x-worker: &worker
  <<: *node
  command: ray start --block --address=head:6379 --object-store-memory=268435456
  restart: on-failure
  depends_on:
    head:
      condition: service_healthy

services:
  head:
    <<: *node
    build:
      context: ..
      dockerfile: docker/Dockerfile
    # The head runs the driver and no workers, and is the only node that writes.
    command: >-
      ray start --block --head --port=6379 --dashboard-host=0.0.0.0 --num-cpus=0
      --object-store-memory=268435456
    ports:
      - 127.0.0.1:8265:8265
    volumes:
      - runs:/runs
    healthcheck:
      test: [CMD, ray, health-check, "--address=127.0.0.1:6379"]
      interval: 10s
      timeout: 20s
      start_period: 60s

  cpu:
    <<: *worker
    profiles: [cpu]

  gpu:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  runs:
