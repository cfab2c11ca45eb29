# PostgreSQL and an agent for a laptop, with ZooKeeper's protocol on 127.0.0.1:2181.
#
#   docker compose -f packaging/compose.yaml up --detach --wait
#   docker compose -f packaging/compose.yaml exec agent muster ls /zk
name: muster

services:
  # It asks for no password, so it publishes no port.
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: muster
      POSTGRES_DB: muster
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - data:/var/lib/postgresql/data

  agent:
    build:
      context: ..
      dockerfile: packaging/Dockerfile
    command:
      - --db=postgres://muster@postgres/muster?sslmode=disable
      - --zookeeper=:2181
    ports:
      - 127.0.0.1:2181:2181
    # The agent waits for the database by itself.
    depends_on: [postgres]

volumes:
  data:
