"""Drives confluent-kafka. Usage: confluent_driver.py classic|consumer ADDRESS VERB..."""

import sys
import threading
from contextlib import closing
from typing import Iterator

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient, NewTopic

import cli


class Confluent:
    def __init__(self, group_protocol: str, address: str) -> None:
        self.group_protocol = group_protocol
        self.config = {"bootstrap.servers": address}

    def create(self, topic: str, partitions: int) -> None:
        admin = AdminClient(self.config)
        admin.create_topics([NewTopic(topic, partitions)])[topic].result()

    def produce(self, topic: str, records: list[cli.Record]) -> None:
        send(Producer(self.config), topic, records)

    def consume(self, topic: str, group: str, stop: threading.Event) -> Iterator[cli.Record]:
        with closing(self.join(topic, group, {})) as consumer:
            while not stop.is_set():
                yield from ((m.key(), m.value()) for m in poll(consumer))

    def copy(self, source: str, target: str, group: str, count: int, commits: list[bool]) -> None:
        producer = Producer(self.config | {"transactional.id": group})
        producer.init_transactions()
        with closing(self.join(source, group, {"enable.auto.commit": False})) as consumer:
            records: list[cli.Record] = []
            while len(records) < count:
                records += [(m.key(), m.value()) for m in poll(consumer)]
            for commit in commits:
                producer.begin_transaction()
                send(producer, target, records)
                offsets = consumer.position(consumer.assignment())
                producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
                if commit:
                    producer.commit_transaction()
                else:
                    producer.abort_transaction()

    def join(self, topic: str, group: str, settings: dict[str, bool]) -> Consumer:
        """librdkafka reads committed records by default."""
        membership = {"group.id": group, "group.protocol": self.group_protocol, "auto.offset.reset": "earliest"}
        consumer = Consumer(self.config | membership | settings)
        consumer.subscribe([topic])
        return consumer


def send(producer: Producer, topic: str, records: list[cli.Record]) -> None:
    results: list[KafkaError | None] = []
    for key, value in records:
        producer.produce(topic, key=key, value=value, on_delivery=lambda error, _: results.append(error))
    producer.flush()
    for error in results:
        if error is not None:
            raise KafkaException(error)


def poll(consumer: Consumer) -> list[Message]:
    messages = consumer.consume(1000, timeout=0.1)
    for message in messages:
        if message.error() is not None:
            raise KafkaException(message.error())
    return messages


if __name__ == "__main__":
    cli.run(Confluent(sys.argv[1], sys.argv[2]), sys.argv[3:])
