# A leader and three compute nodes:
#
#     docker compose up -d
#     psql postgres://admin:slipher@localhost:5439/dev
#
# The console is at http://localhost:5440.
# Files put in ./import can be loaded with COPY ... FROM '/import/NAME'.
# The default password and secret are for development. Set your own in the environment or in .env.

x-node: &node
  build:
    context: .
    args: [BUILD_IMAGE, RUNTIME_IMAGE]
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-secret: &secret
  SLIPHER_CLUSTER_SECRET: ${SLIPHER_CLUSTER_SECRET:-a-secret-for-development-only}

x-import: &import ${SLIPHER_IMPORT_FOLDER:-./import}:/import:ro

x-compute: &compute
  <<: *node
  depends_on: [leader]
  networks: [cluster]
  command: compute --listen 0.0.0.0:5441 --leader leader:5440
  healthcheck:
    test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/5441"]
    interval: 5s
    timeout: 5s
    start_period: 30s

services:
  leader:
    <<: *node
    command: leader --nodes 3 --listen 0.0.0.0:5439 --cluster-listen 0.0.0.0:5440 --http 0.0.0.0:8080 --import-dir /import
    environment:
      <<: *secret
      SLIPHER_PASSWORD: ${SLIPHER_PASSWORD:-slipher}
      SLIPHER_RECOVER: ${SLIPHER_RECOVER:-false}
    networks: [clients, cluster]
    ports: ["127.0.0.1:${SLIPHER_PORT:-5439}:5439", "127.0.0.1:${SLIPHER_CONSOLE_PORT:-5440}:8080"]
    volumes: ["leader:/data", *import]
    # Logins work only once the cluster can answer.
    healthcheck:
      test: [CMD, slipher, sql, "postgres://admin@127.0.0.1:5439/dev", -c, SELECT 1]
      interval: 5s
      timeout: 5s
      start_period: 30s

  compute-1:
    <<: *compute
    environment: { <<: *secret, SLIPHER_ADVERTISE: "compute-1:5441" }
    volumes: ["compute-1:/data", *import]

  compute-2:
    <<: *compute
    environment: { <<: *secret, SLIPHER_ADVERTISE: "compute-2:5441" }
    volumes: ["compute-2:/data", *import]

  compute-3:
    <<: *compute
    environment: { <<: *secret, SLIPHER_ADVERTISE: "compute-3:5441" }
    volumes: ["compute-3:/data", *import]

networks:
  clients:
  cluster:
    internal: true

volumes:
  leader:
  compute-1:
  compute-2:
  compute-3:
