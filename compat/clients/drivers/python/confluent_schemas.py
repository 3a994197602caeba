"""Drives confluent-kafka's serializers. Usage: confluent_schemas.py ADDRESS REGISTRY FORMAT TOPIC VERB...

produce VERSION
    Writes the JSON lines of standard input as orders of that version, which it registers.
consume COUNT
    Prints the first COUNT orders as JSON lines.

An order has an id, and a price whose schema is a reference. Version 2 adds a note, and version 3 breaks the id.
"""

import json
import sys
from contextlib import closing
from typing import Callable, NamedTuple

from confluent_kafka import Consumer, Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from confluent_driver import poll, send


class Codec(NamedTuple):
    encode: Callable[[object, SerializationContext], bytes]
    decode: Callable[[bytes, SerializationContext], object]


def refer(registry: SchemaRegistryClient, name: str, kind: str, schema: object) -> list[SchemaReference]:
    registry.register_schema(f"price-{kind}", Schema(json.dumps(schema), kind))
    return [SchemaReference(name, f"price-{kind}", 1)]


def avro(registry: SchemaRegistryClient, version: int) -> Codec:
    price = {"type": "record", "name": "Price", "fields": [{"name": "cents", "type": "int"}]}
    fields: list[object] = [{"name": "id", "type": "long" if version < 3 else "string"}, {"name": "price", "type": "Price"}]
    if version > 1:
        fields.append({"name": "note", "type": ["null", "string"], "default": None})
    order = {"type": "record", "name": "Order", "fields": fields}
    schema = Schema(json.dumps(order), "AVRO", refer(registry, "Price", "AVRO", price))
    return Codec(AvroSerializer(registry, schema), AvroDeserializer(registry))


def json_schema(registry: SchemaRegistryClient, version: int) -> Codec:
    price = {"type": "object", "properties": {"cents": {"type": "integer"}}}
    properties = {"id": {"type": "integer" if version < 3 else "string"}, "price": {"$ref": "price.json"}}
    if version > 1:
        properties["note"] = {"type": "string"}
    order = {"title": "Order", "type": "object", "properties": properties, "additionalProperties": False}
    schema = Schema(json.dumps(order), "JSON", refer(registry, "price.json", "JSON", price))
    return Codec(JSONSerializer(schema, registry), JSONDeserializer(None, schema_registry_client=registry))


def protobuf(registry: SchemaRegistryClient, version: int) -> Codec:
    """Builds the classes that protoc would."""
    field = descriptor_pb2.FieldDescriptorProto
    price = descriptor_pb2.FileDescriptorProto(name="price.proto", syntax="proto3")
    price.message_type.add(name="Price").field.add(name="cents", number=1, type=field.TYPE_INT32)
    order = descriptor_pb2.FileDescriptorProto(name="order.proto", syntax="proto3", dependency=["price.proto"])
    fields = order.message_type.add(name="Order").field
    fields.add(name="id", number=1, type=field.TYPE_INT64 if version < 3 else field.TYPE_STRING)
    fields.add(name="price", number=2, type=field.TYPE_MESSAGE, type_name=".Price")
    if version > 1:
        fields.add(name="note", number=3, type=field.TYPE_STRING)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(price)
    pool.Add(order)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))
    serializer, deserializer = ProtobufSerializer(message, registry), ProtobufDeserializer(message)
    return Codec(
        lambda value, context: serializer(json_format.ParseDict(value, message()), context),
        lambda data, context: json_format.MessageToDict(deserializer(data, context)),
    )


def main(address: str, url: str, kind: str, topic: str, verb: str, number: str) -> None:
    registry = SchemaRegistryClient({"url": url})
    codec_of = {"AVRO": avro, "JSON": json_schema, "PROTOBUF": protobuf}[kind]
    context = SerializationContext(topic, MessageField.VALUE)
    if verb == "produce":
        encode = codec_of(registry, int(number)).encode
        send(Producer({"bootstrap.servers": address}), topic, [(b"k", encode(json.loads(line), context)) for line in sys.stdin])
        return
    decode, left = codec_of(registry, 2).decode, int(number)
    with closing(Consumer({"bootstrap.servers": address, "group.id": topic, "auto.offset.reset": "earliest"})) as consumer:
        consumer.subscribe([topic])
        while left > 0:
            for record in poll(consumer):
                print(json.dumps(decode(record.value(), context), separators=(",", ":")))
                left -= 1


main(*sys.argv[1:])
