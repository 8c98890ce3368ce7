# jobtab with Kafka, Prometheus, Alertmanager and Grafana on one machine. See docs/deploy.md.
#
#   ./make-env && docker compose up --detach
#
# Ports are published on loopback only: Kafka, Prometheus and Alertmanager ask for no password.
name: jobtab

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: { driver: local }

services:
  jobtab:
    <<: *confined
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    command:
      - serve
      - --config=/etc/jobtab/jobtab.toml
      - --kafka-brokers=kafka:19092
      - --alertmanager=http://alertmanager:9093
    environment:
      JOBTAB_INGEST_TOKEN: ${JOBTAB_INGEST_TOKEN:?run ./make-env first}
      JOBTAB_READ_TOKEN: ${JOBTAB_READ_TOKEN:?run ./make-env first}
      JOBTAB_ADMIN_TOKEN: ${JOBTAB_ADMIN_TOKEN:?run ./make-env first}
    ports: ["127.0.0.1:9877:9877"]
    read_only: true
    tmpfs: [/tmp]
    volumes:
      - ./jobtab.toml:/etc/jobtab/jobtab.toml:ro
      - ledger:/var/lib/jobtab
    stop_grace_period: 15s
    depends_on:
      topic: { condition: service_completed_successfully }

  kafka:
    <<: *confined
    image: &kafka apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # Containers use kafka:19092, and programs on this machine 127.0.0.1:9092.
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/localhost/19092"]
      interval: 5s
      start_period: 2m

  # jobtab never creates its topic.
  topic:
    <<: *confined
    image: *kafka
    restart: "no"
    entrypoint: [/opt/kafka/bin/kafka-topics.sh]
    command: --bootstrap-server kafka:19092 --create --if-not-exists --topic jobtab-events --partitions 12
    depends_on:
      kafka: { condition: service_healthy }

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/jobtab/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
      - --web.external-url=http://127.0.0.1:9090
    secrets: [jobtab-read-token]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/jobtab:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/jobtab/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
      - --web.external-url=http://127.0.0.1:9093
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ../prometheus:/etc/jobtab:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *confined
    image: grafana/grafana:12.3.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run ./make-env first}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/jobtab/jobtab.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/jobtab.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/jobtab.yaml:ro
      - ../grafana:/etc/jobtab:ro
      - grafana:/var/lib/grafana

secrets:
  jobtab-read-token: { environment: JOBTAB_READ_TOKEN }

volumes:
  ledger:
  kafka:
  prometheus:
  alertmanager:
  grafana:
