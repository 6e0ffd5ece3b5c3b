import os
import signal

import psutil
from confluent_kafka import Consumer, Producer, TopicPartition

import reservoir
from reservoir_deploy import stack
from support import run_cli, unique, wait_until


def produce(config, topic, value):
    producer = Producer({**config, "message.max.bytes": 2**25})
    failures = []
    producer.produce(topic, value, partition=0, on_delivery=lambda error, _: failures.append(error))
    producer.flush(60)
    assert failures == [None]


def read(config, topic, count):
    consumer = Consumer({**config, "group.id": "readers", "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, 0, 0)])
    values = [message.value() for message in consumer.consume(count, timeout=60)]
    consumer.close()
    return values


def test_a_stock_producer_can_send_16_mb_to_a_new_topic(broker):
    topic, value = unique("large"), os.urandom(16 * 2**20)

    produce(broker.config, topic, value)

    assert read(broker.config, topic, 1) == [value]
    assert len(Producer(broker.config).list_topics(topic, timeout=30).topics[topic].partitions) == 4


def test_topics_and_offsets_survive_kills_and_a_move(project, processes):
    stack.start(project, ["kafka"])
    config, status = project.kafka_config(), stack.status(project)
    java = psutil.Process(status.roles[0].pid)
    assert {each.laddr.ip for each in java.net_connections() if each.status == "LISTEN"} == {"127.0.0.1"}
    assert not any(config["sasl.password"] in " ".join(each.cmdline()) for each in processes())
    produce(config, "notes", b"one")
    consumer = Consumer({**config, "group.id": "readers"})
    consumer.commit(offsets=[TopicPartition("notes", 0, 1)], asynchronous=False)
    consumer.close()

    java.kill()
    produce(config, "notes", b"two")
    os.kill(status.pid, signal.SIGKILL)
    run_cli(project.root, "up", "--detach", "--only", "kafka")
    assert project.kafka_config() == config
    produce(config, "notes", b"three")
    stack.stop(project)
    wait_until(lambda: not processes())

    moved = reservoir.open(project.root.rename(project.root.with_name("moved")))
    with stack.running(moved, ["kafka"]):
        assert read(moved.kafka_config(), "notes", 3) == [b"one", b"two", b"three"]
        consumer = Consumer({**moved.kafka_config(), "group.id": "readers"})
        assert consumer.committed([TopicPartition("notes", 0)], timeout=60)[0].offset == 1
        consumer.close()
    assert config["sasl.password"] not in run_cli(moved.root, "logs").stdout
