"""Drives kafka-python. Usage: kafka_python_driver.py ADDRESS VERB..."""

import logging
import sys
import threading
from contextlib import closing
from typing import Iterator

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition

import cli


class KafkaPython:
    def __init__(self, address: str) -> None:
        self.address = address

    def create(self, topic: str, partitions: int) -> None:
        with closing(KafkaAdminClient(bootstrap_servers=self.address)) as admin:
            admin.create_topics({topic: {"num_partitions": partitions}})

    def produce(self, topic: str, records: list[cli.Record]) -> None:
        with closing(KafkaProducer(bootstrap_servers=self.address)) as producer:
            send(producer, topic, records)

    def consume(self, topic: str, group: str, stop: threading.Event) -> Iterator[cli.Record]:
        with closing(self.join(topic, group)) as consumer:
            while not stop.is_set():
                for messages in consumer.poll(timeout_ms=500).values():
                    yield from ((m.key, m.value) for m in messages)

    def copy(self, source: str, target: str, group: str, count: int, commits: list[bool]) -> None:
        with (
            closing(KafkaProducer(bootstrap_servers=self.address, transactional_id=group)) as producer,
            closing(self.join(source, group, enable_auto_commit=False, isolation_level="read_committed")) as consumer,
        ):
            producer.init_transactions()
            records: list[cli.Record] = []
            offsets: dict[TopicPartition, OffsetAndMetadata] = {}
            while len(records) < count:
                for partition, messages in consumer.poll(timeout_ms=500).items():
                    records += [(m.key, m.value) for m in messages]
                    offsets[partition] = OffsetAndMetadata(messages[-1].offset + 1)
            for commit in commits:
                producer.begin_transaction()
                send(producer, target, records)
                producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
                if commit:
                    producer.commit_transaction()
                else:
                    producer.abort_transaction()

    def join(self, topic: str, group: str, **settings: bool | str) -> KafkaConsumer:
        return KafkaConsumer(topic, bootstrap_servers=self.address, group_id=group, auto_offset_reset="earliest", **settings)


def send(producer: KafkaProducer, topic: str, records: list[cli.Record]) -> None:
    for future in [producer.send(topic, key=key, value=value) for key, value in records]:
        future.get()


logging.basicConfig(level=logging.WARNING)
cli.run(KafkaPython(sys.argv[1]), sys.argv[2:])
