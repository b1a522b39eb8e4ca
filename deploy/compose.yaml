# A Dask cluster in containers, with the folder DATA as /data in each. No port is published.
#
#   export DATA=$PWD OWNER="$(id -u):$(id -g)"
#   docker compose -f deploy/compose.yaml up --build --detach --scale worker=4
#   docker compose -f deploy/compose.yaml run --rm rgscale \
#       classify fields --out galaxies.fits --scheduler tcp://scheduler:8786
name: rgscale

x-common: &common
  image: rgscale
  pull_policy: never
  init: true
  user: ${OWNER:?Set OWNER to your user and group ids}
  volumes:
    - ${DATA:?Set DATA to the folder that holds the images}:/data
  environment:
    HOME: /tmp
    # Passed on if set, for s3:// paths.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_ENDPOINT_URL:

services:
  scheduler:
    <<: *common
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: dask scheduler --port 8786 --no-dashboard --dashboard-address 127.0.0.1:0

  worker:
    <<: *common
    command: >-
      dask worker tcp://scheduler:8786 --nthreads 1 --memory-limit 0
      --no-dashboard --dashboard-address 127.0.0.1:0
    depends_on: [scheduler]
    restart: on-failure
    cpus: 1
    mem_limit: 2g

  rgscale:
    <<: *common
    entrypoint: rgscale
    depends_on: [worker]
    profiles: [client]
