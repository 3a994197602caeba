"""The command line of the Python drivers. compat/clients/doc.go describes its verbs."""

import signal
import sys
import threading
from typing import Iterable, Protocol

Record = tuple[bytes, bytes]


class Driver(Protocol):
    def create(self, topic: str, partitions: int) -> None: ...

    def produce(self, topic: str, records: list[Record]) -> None: ...

    def consume(self, topic: str, group: str, stop: threading.Event) -> Iterable[Record]: ...

    def copy(self, source: str, target: str, group: str, count: int, commits: list[bool]) -> None: ...


def run(driver: Driver, args: list[str]) -> None:
    match args:
        case ["create", topic, partitions]:
            driver.create(topic, int(partitions))
        case ["produce", topic]:
            parts = (line.partition(b"=") for line in sys.stdin.buffer.read().splitlines())
            driver.produce(topic, [(key, value) for key, _, value in parts])
        case ["consume", topic, group]:
            stop = threading.Event()
            signal.signal(signal.SIGTERM, lambda *_: stop.set())
            for key, value in driver.consume(topic, group, stop):
                print(f"{key.decode()}={value.decode()}", flush=True)
        case ["copy", source, target, group, count, *outcomes]:
            driver.copy(source, target, group, int(count), [outcome == "commit" for outcome in outcomes])
        case _:
            sys.exit(f"unknown command: {args}")
