# Reservoir with Kafka, HDFS, Elasticsearch and PostgreSQL on one machine. See docs/deployment.md.
name: reservoir

x-container: &container
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}

x-patient: &patient
  interval: 10s
  timeout: 10s
  start_period: 5m

x-ours: &ours
  <<: *container
  image: reservoir:local
  pull_policy: never
  user: "1000:1000"

x-settings: &settings
  HADOOP_USER_NAME: reservoir
  RESERVOIR_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
  RESERVOIR_KAFKA_SECURITY_PROTOCOL: SASL_PLAINTEXT
  RESERVOIR_KAFKA_SASL_MECHANISM: PLAIN
  RESERVOIR_KAFKA_SASL_USERNAME: reservoir
  RESERVOIR_KAFKA_SASL_PASSWORD: $${directory:/secrets/kafka:password}
  RESERVOIR_KAFKA_DEDICATED: "true"
  RESERVOIR_REGISTRY_BUILTIN: "true"
  RESERVOIR_LAKE_URI: hdfs://namenode:8020/reservoir
  RESERVOIR_SEARCH_URL: http://elastic:$${directory:/secrets/search:password}@search:9200
  RESERVOIR_STORE_URL: postgresql://reservoir:$${directory:/secrets/postgres:reservoir}@postgres:5432/reservoir
  RESERVOIR_SPARK_REMOTE: sc://spark:15002
  RESERVOIR_ACCESS_URL: http://127.0.0.1:${CONSOLE_PORT:-8080}
  RESERVOIR_STACK_REGISTRY_PORT: "8081"
  RESERVOIR_STACK_CONNECT_PORT: "8083"
  RESERVOIR_STACK_CONSOLE_PORT: "8080"
  RESERVOIR_STACK_SQL_PORT: "5439"
  RESERVOIR_STACK_SQL_HOST: 0.0.0.0
  RESERVOIR_STACK_SQL_CERTIFICATE: /secrets/sql/tls.crt
  RESERVOIR_STACK_SQL_KEY: /secrets/sql/tls.key

x-role-settings: &role-settings
  <<: *settings
  RESERVOIR_STACK_HOST: 0.0.0.0
  RESERVOIR_STACK_HEALTH_PORT: "8079"

x-in-project: &in-project
  <<: *ours
  environment: *settings
  networks: [default, private]
  volumes:
    - project:/project
    - home:/home/reservoir
    - kafka-secrets:/secrets/kafka:ro
    - postgres-secrets:/secrets/postgres:ro
    - search-secrets:/secrets/search:ro
    - sql-secrets:/secrets/sql:ro

x-servers: &servers
  kafka: {condition: service_healthy}
  datanode: {condition: service_healthy}
  search: {condition: service_healthy}
  postgres: {condition: service_healthy}

x-after-setup: &after-setup
  setup: {condition: service_completed_successfully}

x-role: &role
  <<: *in-project
  environment: *role-settings
  depends_on:
    registry: {condition: service_healthy}
  healthcheck:
    <<: *patient
    test: [CMD, reservoir, health]

x-hadoop: &hadoop
  <<: *container
  image: apache/hadoop:3.5.0
  platform: linux/amd64
  user: hadoop
  entrypoint: [bash, -ec] # the image's own uses sudo
  environment:
    HADOOP_USER_NAME: reservoir
    HADOOP_HEAPSIZE_MAX: 512m
    HADOOP_PID_DIR: /run/hadoop
  tmpfs: ["/run/hadoop:mode=1777"] # a pid file that outlived a restart would stop the start
  networks: [private]
  configs:
    - {source: hadoop, target: /opt/hadoop/etc/hadoop/core-site.xml}
    - {source: hadoop, target: /opt/hadoop/etc/hadoop/hdfs-site.xml}

x-spark: &spark
  <<: *ours
  profiles: [spark]
  working_dir: /tmp
  environment:
    HADOOP_USER_NAME: reservoir
    SPARK_MASTER_HOST: spark-master
    SPARK_MASTER_OPTS: -Dspark.master.rest.enabled=false
  networks: [private]

services:
  # Runs first. It makes the secrets that are missing, and new volumes take their owners from its image.
  setup:
    <<: *ours
    build: {context: ., dockerfile: deploy/Dockerfile}
    restart: "no"
    network_mode: none
    command:
      - bash
      - -ec
      - |
        umask 077
        cd /secrets
        for file in kafka/password postgres/reservoir postgres/source search/password; do
          [ -s $$file ] || printf %s "$$(openssl rand -hex 24)" > $$file
          [ -s $$file ]
        done
        [ -s sql/tls.crt ] || openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 \
          -subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -keyout sql/tls.key -out sql/tls.crt
        chmod a+r kafka/* postgres/* # their servers run as other users
        sync */*
    volumes:
      - kafka-secrets:/secrets/kafka
      - postgres-secrets:/secrets/postgres
      - search-secrets:/secrets/search
      - sql-secrets:/secrets/sql
      - namenode:/hdfs/namenode
      - datanode:/hdfs/datanode

  kafka:
    <<: *container
    image: apache/kafka:4.4.0
    user: appuser
    depends_on: *after-setup
    entrypoint: [bash, -ec]
    command:
      - |
        cd /var/lib/kafka/data
        PATH=/opt/kafka/bin:$$PATH
        settings=/etc/kafka/reservoir.properties
        if [ ! -e meta.properties ]; then
          kafka-storage.sh format --cluster-id "$$(kafka-storage.sh random-uuid)" --config $$settings
        elif [ ! -e .kafka_cleanshutdown ]; then
          # After a crash the controller first runs alone, to fence the dead broker; reservoir_deploy/fencing.py says why.
          # Its log grows only once it is active, so twenty records are many sessions of 100 ms.
          kafka-server-start.sh $$settings --override process.roles=controller \
            --override listeners=CONTROLLER://127.0.0.1:9093 --override advertised.listeners=CONTROLLER://127.0.0.1:9093 \
            --override broker.session.timeout.ms=100 --override broker.heartbeat.interval.ms=50 \
            --override metadata.max.idle.interval.ms=100 &
          sizes() { stat -c %s __cluster_metadata-0/*.log 2>/dev/null || true; }
          for _ in {1..20}; do
            before=$$(sizes)
            while [ "$$(sizes)" = "$$before" ]; do kill -0 $$!; sleep 0.1; done
          done
          kill $$!
          wait
        fi
        exec kafka-server-start.sh $$settings
    environment:
      KAFKA_HEAP_OPTS: -Xmx1g
    configs:
      - {source: kafka, target: /etc/kafka/reservoir.properties}
    volumes:
      - kafka:/var/lib/kafka/data
      - kafka-secrets:/secrets/kafka:ro
    expose: ["19092", "9093"]
    ports: ["127.0.0.1:${KAFKA_PORT:-9092}:9092"]
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/19092"] # the port opens only once the broker serves

  namenode:
    <<: *hadoop
    depends_on: *after-setup
    command:
      - |
        [ -d /hdfs/namenode/name/current ] || /opt/hadoop/bin/hdfs namenode -format -nonInteractive
        exec /opt/hadoop/bin/hdfs namenode
    volumes: ["namenode:/hdfs/namenode"]
    expose: ["8020", "9870"]
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, "</dev/tcp/namenode/8020"]

  datanode:
    <<: *hadoop
    depends_on:
      namenode: {condition: service_healthy}
    command: [exec /opt/hadoop/bin/hdfs datanode]
    volumes: ["datanode:/hdfs/datanode"]
    expose: ["9864", "9866", "9867"]
    healthcheck:
      <<: *patient
      test:
        - CMD-SHELL
        - >-
          curl -fsS --noproxy '*' 'http://namenode:9870/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState'
          | grep -cE '"FSState" : "Operational"|"NumLiveDataNodes" : [1-9]' | grep -qx 2

  search:
    <<: *container
    image: elasticsearch:8.19.21
    user: "1000:0"
    init: false # the image has its own
    depends_on: *after-setup
    environment:
      discovery.type: single-node
      network.host: 0.0.0.0
      http.port: "9200"
      transport.port: "9300"
      xpack.security.enabled: "true"
      ELASTIC_PASSWORD_FILE: /secrets/search/password
      ES_JAVA_OPTS: -Xms512m -Xmx512m
    volumes:
      - search:/usr/share/elasticsearch/data
      - search-secrets:/secrets/search:ro
    networks: [private]
    expose: ["9200", "9300"]
    healthcheck:
      <<: *patient
      test:
        - CMD-SHELL
        - >-
          echo "user = elastic:$$(cat /secrets/search/password)"
          | curl -fsS --noproxy '*' --config - 'http://127.0.0.1:9200/_cluster/health?wait_for_status=yellow&timeout=5s'

  postgres:
    <<: *container
    image: postgres:17.12-bookworm
    user: postgres
    depends_on: *after-setup
    command:
      - postgres
      - --listen_addresses=0.0.0.0
      - --port=5432
      - --wal_level=logical
      - --max_replication_slots=30
      - --max_wal_senders=30
      - --max_connections=300
    environment:
      POSTGRES_PASSWORD_FILE: /secrets/postgres/reservoir # the image wants one, and databases.sql removes it
      POSTGRES_INITDB_ARGS: --auth-host=scram-sha-256
    shm_size: 256m
    configs:
      - {source: databases, target: /docker-entrypoint-initdb.d/databases.sql}
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-secrets:/secrets/postgres:ro
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    healthcheck:
      <<: *patient
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432]

  # On a first start it makes the project, which `init` then leaves as it is.
  demo:
    <<: *in-project
    profiles: [demo]
    restart: "no"
    depends_on: *servers
    command: [reservoir, demo, /project]

  init:
    <<: *in-project
    restart: "no"
    depends_on:
      <<: *servers
      demo: {condition: service_completed_successfully, required: false}
    command: [reservoir, init]

  registry:
    <<: *role
    depends_on:
      init: {condition: service_completed_successfully}
    command: [reservoir, run, registry]
    environment: {<<: *role-settings, RESERVOIR_STACK_ADVERTISED_HOST: registry}
    ports: ["127.0.0.1:${REGISTRY_PORT:-8081}:8081"]

  connect:
    <<: *role
    command: [reservoir, run, connect]
    environment: {<<: *role-settings, RESERVOIR_STACK_ADVERTISED_HOST: connect}
    expose: ["8083"]

  persister:
    <<: *role
    command: [reservoir, run, persister]

  upkeep:
    <<: *role
    command: [reservoir, run, upkeep]

  vault:
    <<: *role
    command: [reservoir, run, vault]

  jobs:
    <<: *role
    command: [reservoir, run, jobs]

  marketplace:
    <<: *role
    command: [reservoir, run, marketplace]

  sandboxes:
    <<: *role
    command: [reservoir, run, sandboxes]

  sql:
    <<: *role
    command: [reservoir, run, sql]
    environment: {<<: *role-settings, RESERVOIR_STACK_ADVERTISED_HOST: sql}
    ports: ["127.0.0.1:${SQL_PORT:-5439}:5439"]

  console:
    <<: *role
    command: [reservoir, run, console]
    environment: {<<: *role-settings, RESERVOIR_STACK_ADVERTISED_HOST: console}
    ports: ["127.0.0.1:${CONSOLE_PORT:-8080}:8080"]

  spark-master:
    <<: *spark
    depends_on: *after-setup
    command: [spark-class, org.apache.spark.deploy.master.Master, --port, "7077", --webui-port, "7080"]
    expose: ["7077", "7080"]
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, "</dev/tcp/spark-master/7077"]

  spark-worker:
    <<: *spark
    depends_on:
      spark-master: {condition: service_healthy}
    command:
      [spark-class, org.apache.spark.deploy.worker.Worker, --port, "7078", --webui-port, "7081",
       --work-dir, work, "spark://spark-master:7077"]
    expose: ["7078", "7081"]
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, "</dev/tcp/$$HOSTNAME/7078"]

  spark:
    <<: *spark
    depends_on:
      spark-worker: {condition: service_healthy}
    command:
      - spark-submit
      - --master=spark://spark-master:7077
      - --conf=spark.ui.enabled=false
      - --conf=spark.connect.grpc.binding.address=0.0.0.0
      - --conf=spark.connect.grpc.binding.port=15002
      - --class=org.apache.spark.sql.connect.service.SparkConnectServer
      - spark-internal
    expose: ["15002"]
    healthcheck:
      <<: *patient
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/15002"]

configs:
  kafka:
    content: |
      process.roles=broker,controller
      node.id=1
      controller.quorum.voters=1@127.0.0.1:9093
      listeners=INSIDE://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      advertised.listeners=INSIDE://kafka:19092,HOST://127.0.0.1:${KAFKA_PORT:-9092}
      controller.listener.names=CONTROLLER
      inter.broker.listener.name=INSIDE
      listener.security.protocol.map=INSIDE:SASL_PLAINTEXT,HOST:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
      sasl.enabled.mechanisms=PLAIN
      sasl.mechanism.inter.broker.protocol=PLAIN
      sasl.mechanism.controller.protocol=PLAIN
      config.providers=directory
      config.providers.directory.class=org.apache.kafka.common.config.provider.DirectoryConfigProvider
      listener.name.inside.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
        username="reservoir" password="$${directory:/secrets/kafka:password}" \
        user_reservoir="$${directory:/secrets/kafka:password}";
      listener.name.controller.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
        username="reservoir" password="$${directory:/secrets/kafka:password}" \
        user_reservoir="$${directory:/secrets/kafka:password}";
      listener.name.host.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required \
        user_reservoir="$${directory:/secrets/kafka:password}";
      log.dirs=/var/lib/kafka/data
      log.flush.interval.messages=1
      log.retention.ms=-1
      log.cleaner.dedupe.buffer.size=16777216
      num.partitions=4
      message.max.bytes=33554432
      replica.fetch.max.bytes=33554432
      group.initial.rebalance.delay.ms=0
      group.min.session.timeout.ms=1000
      broker.session.timeout.ms=30000
      broker.heartbeat.interval.ms=500
      offsets.topic.replication.factor=1
      offsets.topic.num.partitions=1
      transaction.state.log.replication.factor=1
      transaction.state.log.min.isr=1
      transaction.state.log.num.partitions=1
      share.coordinator.state.topic.replication.factor=1
      share.coordinator.state.topic.min.isr=1

  hadoop:
    content: |
      <configuration>
        <property><name>fs.defaultFS</name><value>hdfs://namenode:8020</value></property>
        <property><name>hadoop.user.group.static.mapping.overrides</name><value>reservoir=supergroup</value></property>
        <property><name>dfs.replication</name><value>1</value></property>
        <property><name>dfs.namenode.name.dir</name><value>file:///hdfs/namenode/name</value></property>
        <property><name>dfs.namenode.http-address</name><value>0.0.0.0:9870</value></property>
        <property><name>dfs.namenode.safemode.extension</name><value>0</value></property>
        <property><name>dfs.namenode.datanode.registration.ip-hostname-check</name><value>false</value></property>
        <property><name>dfs.datanode.data.dir</name><value>file:///hdfs/datanode/data</value></property>
        <property><name>dfs.datanode.address</name><value>0.0.0.0:9866</value></property>
        <property><name>dfs.datanode.http.address</name><value>0.0.0.0:9864</value></property>
        <property><name>dfs.datanode.ipc.address</name><value>0.0.0.0:9867</value></property>
        <property><name>dfs.datanode.synconclose</name><value>true</value></property>
      </configuration>

  databases:
    content: |
      \set reservoir `cat /secrets/postgres/reservoir`
      \set source `cat /secrets/postgres/source`
      ALTER ROLE postgres PASSWORD NULL;
      CREATE ROLE reservoir LOGIN PASSWORD :'reservoir';
      CREATE ROLE source LOGIN REPLICATION PASSWORD :'source';
      CREATE DATABASE reservoir OWNER reservoir;
      CREATE DATABASE source OWNER source;
      REVOKE ALL ON DATABASE reservoir, source FROM PUBLIC;

networks:
  default:
  # HDFS and Spark ask for no password, so not even the host has an address here.
  private:
    internal: true
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}

volumes:
  project:
  home:
  kafka:
  namenode:
  datanode:
  search:
  postgres:
  kafka-secrets:
  postgres-secrets:
  search-secrets:
  sql-secrets:
