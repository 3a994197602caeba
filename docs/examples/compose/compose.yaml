# Three nodes on Postgres and an S3 server, with tokens on, for clients on this machine.
# docs/install.md has the steps. The secrets come from a file named .env beside this one.
name: picokafka

x-settings: &settings
  PICO_META_URL: postgres://pico@postgres:5432/pico?sslmode=disable
  PGPASSWORD: ${POSTGRES_PASSWORD:?see docs/install.md}
  PICO_STORAGE: s3://pico?endpoint=http://s3:9000&pathStyle=true
  AWS_ACCESS_KEY_ID: picokafka
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?see docs/install.md}
  AWS_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  PICO_AUTH: required
  PICO_KAFKA_AUTH: required
  PICO_AUTH_BOOTSTRAP_TOKEN: ${ROOT_TOKEN:?see docs/install.md}
  # For the health check, and other verbs run inside a container.
  PICO_TOKEN: ${ROOT_TOKEN:?see docs/install.md}
  # A redirect would name a host that only the containers know.
  PICO_ROUTING: local

x-node: &node
  image: picokafka
  pull_policy: never # It is built from the Dockerfile.
  restart: unless-stopped # A fenced node exits.
  stop_grace_period: 40s # Each of a stop's three steps may take 10 s.
  depends_on:
    postgres: {condition: service_healthy}
    s3: {condition: service_healthy}
  healthcheck:
    test: [CMD, picokafka, admin, cluster]
    interval: 5s
    start_period: 60s

services:
  node1:
    <<: *node
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:4437:4437", "127.0.0.1:9090:9090"]
    environment:
      <<: *settings
      PICO_NODE_ID: "1"
      PICO_KAFKA_ADVERTISE: 127.0.0.1:9092
      PICO_HTTP_ADDRESS: http://node1:4437
      PICO_ADMIN_ADDRESS: http://node1:9090

  node2:
    <<: *node
    ports: ["127.0.0.1:19092:9092", "127.0.0.1:14437:4437", "127.0.0.1:19090:9090"]
    environment:
      <<: *settings
      PICO_NODE_ID: "2"
      PICO_KAFKA_ADVERTISE: 127.0.0.1:19092
      PICO_HTTP_ADDRESS: http://node2:4437
      PICO_ADMIN_ADDRESS: http://node2:9090

  node3:
    <<: *node
    ports: ["127.0.0.1:29092:9092", "127.0.0.1:24437:4437", "127.0.0.1:29090:9090"]
    environment:
      <<: *settings
      PICO_NODE_ID: "3"
      PICO_KAFKA_ADVERTISE: 127.0.0.1:29092
      PICO_HTTP_ADDRESS: http://node3:4437
      PICO_ADMIN_ADDRESS: http://node3:9090

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: pico
      POSTGRES_DB: pico
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/install.md}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets up a new database answers on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, pico]
      interval: 2s
      start_period: 60s

  s3:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    restart: unless-stopped
    # MinIO takes a folder for a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/pico && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: picokafka
      MINIO_ROOT_PASSWORD: ${S3_SECRET_KEY:?see docs/install.md}
      MINIO_UPDATE: "off"
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 2s
      start_period: 60s

volumes:
  postgres:
  s3:
