openapi: 3.1.0
info:
  title: picokafka streams
  version: "1"
  description: |
    Streams over HTTP, in the pico protocol and in Durable Streams. The protocol that `--protocol` names is also
    served without its prefix. `{stream}` may hold slashes, which must not be percent-encoded.
    A write that is answered 4xx or 503 stored nothing, and one that is answered 504 may have been stored.
    Every path also answers a CORS preflight.
security: [{}, {bearer: []}, {url: []}]
tags:
  - {name: pico, description: "Records with keys, headers and times, addressed by seq."}
  - {name: ds, description: "Durable Streams: the values of the same records, addressed by opaque offsets."}
  - {name: schemas, description: "Schemas as files. `/_registry` has the same ones, in the REST API of Confluent's Schema Registry."}
  - {name: node, description: What does not depend on the protocol.}

paths:
  /_pico/: &listing
    get:
      tags: [node]
      summary: List streams in name order
      parameters: &listParameters
        - {name: prefix, in: query, schema: {type: string, default: /}}
        - {name: limit, in: query, description: Capped at 10000. 0 is the default., schema: {type: integer, minimum: 0, default: 1000}}
        - {name: start_after, in: query, description: The last name of the page before., schema: {type: string}}
        - {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
      responses:
        "200":
          description: A page of streams.
          content: {application/json: {schema: {$ref: "#/components/schemas/Listing"}}}
        default: &error {$ref: "#/components/responses/Error"}
    head:
      tags: [node]
      summary: The headers of a listing
      parameters: *listParameters
      responses:
        "200": {description: The node can list streams.}
        default: *error
  /_ds/: *listing

  /_pico/{stream}:
    parameters: &stream
      - {name: stream, in: path, required: true, description: The name without its first slash., schema: {type: string, maxLength: 1023}}
    put:
      tags: [pico]
      summary: Create a stream, of the request's Content-Type
      parameters:
        - {name: Pico-TTL, in: header, description: Idle seconds until the stream is deleted., schema: &count {type: integer, format: int64, minimum: 0}}
        - {name: Pico-Expires-At, in: header, description: When the stream is deleted. Not with a TTL., schema: &time {type: string, format: date-time}}
        - {name: Pico-Closed, in: header, description: Create it closed., schema: &flag {type: boolean}}
        - {name: Pico-Kafka-Topic, in: header, description: Its Kafka name. By default from the path., schema: &text {type: string}}
        - {name: Pico-Schema, in: header, description: The subject to bind it to., schema: *text}
        - {name: Pico-Schema-Validate, in: header, description: Refuse records that do not fit it., schema: *flag}
        - {name: Pico-Partitions, in: header, schema: {type: integer, minimum: 1, maximum: 100000, default: 1}}
        - {name: Pico-Retention-Ms, in: header, description: Unlimited by default., schema: &positive {type: integer, format: int64, minimum: 1}}
        - {name: Pico-Retention-Bytes, in: header, description: For each partition. Unlimited by default., schema: *positive}
      responses:
        "201":
          description: Created.
          headers: &picoStream
            Pico-Start-Seq: &number {schema: *count}
            Pico-Next-Seq: *number
            Pico-Closed: &set {schema: *flag}
            Pico-TTL: *number
            Pico-Expires-At: {schema: *time}
            Pico-Kafka-Topic: &string {schema: *text}
            Pico-Schema: *string
            Pico-Schema-Validate: *set
            Pico-Partitions: *number
            Pico-Retention-Ms: *number
            Pico-Retention-Bytes: *number
        "200": {description: It exists with these settings., headers: *picoStream}
        "409": *error
        default: *error
    post:
      tags: [pico]
      summary: Append, close or trim
      parameters:
        - &partition {name: partition, in: query, description: Which of several partitions., schema: *count}
        - {name: Pico-Key, in: header, description: The key of a single record., schema: *text}
        - {name: Pico-Match-Seq, in: header, description: Write only if this is the next seq., schema: *count}
        - {name: Pico-Closed, in: header, description: "Close the stream after the records, if any.", schema: *flag}
        - {name: Pico-Trim-Seq, in: header, description: Delete the records before this seq. It goes alone., schema: *count}
        - {name: Pico-Producer-Id, in: header, description: With an epoch and a seq; a retry is stored once., schema: &short {type: string, maxLength: 256}}
        - {name: Pico-Producer-Epoch, in: header, schema: &exact {type: integer, format: int64, minimum: 0, maximum: 9007199254740991}}
        - {name: Pico-Producer-Seq, in: header, description: Counts requests from 0 in each epoch., schema: *exact}
      requestBody:
        description: A batch, or with any other type the value of one record.
        content:
          application/vnd.picomq.batch+json:
            schema:
              type: object
              required: [records]
              properties: {records: {type: array, maxItems: 65536, items: {$ref: "#/components/schemas/Record"}}}
          application/vnd.picomq.batch: {}
          "*/*": {}
      responses:
        "200":
          description: Durable. The start and the time are there only if records were written.
          headers:
            Pico-Start-Seq: *number
            Pico-Next-Seq: *number
            Pico-Timestamp: *number
            Pico-Partition: *number
            Pico-Closed: *set
            Pico-Producer-Epoch: *number
            Pico-Producer-Seq: *number
        "307": &redirect {$ref: "#/components/responses/Redirect"}
        "403": {description: The producer is fenced., headers: {Pico-Producer-Epoch: *number, Pico-Next-Seq: *number, Pico-Closed: *set}, content: &problem {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
        "404": *error
        "409":
          description: The stream is closed, or the producer skipped a request.
          headers: {Pico-Closed: *set, Pico-Next-Seq: *number, Pico-Expected-Seq: *number, Pico-Received-Seq: *number}
          content: *problem
        "412": {description: The next seq is another., headers: {Pico-Next-Seq: *number}, content: *problem}
        "413": *error
        default: *error
    get:
      tags: [pico]
      summary: Read, or wait for records
      parameters:
        - *partition
        - {name: seq, in: query, description: A number or `now`. By default Last-Event-ID or 0., schema: *text}
        - {name: count, in: query, description: The most records. 0 is no cap., schema: *count}
        - {name: bytes, in: query, description: The most bytes. One record always fits., schema: *count}
        - {name: format, in: query, schema: {type: string, enum: [json, binary, raw], default: json}}
        - &decode {name: decode, in: query, description: Turn records in Confluent's framing into JSON., schema: {type: string, enum: [json]}}
        - &live {name: live, in: query, schema: {type: string, enum: [long-poll, sse]}}
        - &cursor {name: cursor, in: query, description: That of the last live reply. It defeats caches., schema: *text}
        - &lastEventID {name: Last-Event-ID, in: header, schema: *text}
        - &ifNoneMatch {name: If-None-Match, in: header, schema: *text}
      responses:
        "200":
          description: A page, or `data` and `control` events.
          headers: &picoPage {Pico-Next-Seq: *number, Pico-Up-To-Date: *set, Pico-Closed: *set, Pico-Cursor: *string, ETag: *string}
          content:
            application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Record"}}}
            application/vnd.picomq.batch: {}
            text/event-stream: {}
            "*/*": {}
        "204": {description: A long poll got no records., headers: *picoPage}
        "304": {description: The page is unchanged., headers: *picoPage}
        "307": *redirect
        "404": *error
        "410": {description: The seq is before the start., headers: {Pico-Start-Seq: *number}, content: *problem}
        default: *error
    head:
      tags: [pico]
      summary: Describe a stream
      parameters: [*partition]
      responses:
        "200": {description: Its settings and seqs., headers: *picoStream}
        "307": *redirect
        "404": &absent {description: There is no such stream.}
        default: *error
    delete:
      tags: [pico]
      summary: Delete a stream
      responses:
        "204": {description: Deleted.}
        "404": *absent
        default: *error

  /_ds/{stream}:
    parameters: *stream
    put:
      tags: [ds]
      summary: Create or fork a stream
      parameters:
        - {name: Stream-TTL, in: header, description: Idle seconds until the stream is deleted., schema: *count}
        - {name: Stream-Expires-At, in: header, description: When the stream is deleted. Not with a TTL., schema: *time}
        - {name: Stream-Closed, in: header, description: Create it closed., schema: *flag}
        - {name: Stream-Schema, in: header, description: The subject to bind it to., schema: *text}
        - {name: Stream-Schema-Validate, in: header, description: Refuse records that do not fit it., schema: *flag}
        - {name: Stream-Forked-From, in: header, description: The path of the parent., schema: *text}
        - {name: Stream-Fork-Offset, in: header, description: Where to branch. By default at the parent's end., schema: *text}
        - {name: Stream-Fork-Sub-Offset, in: header, description: JSON messages or bytes to inherit past that offset., schema: *count}
      requestBody:
        description: The first content. Its type becomes the stream's.
        content: {"*/*": {}}
      responses:
        "201":
          description: Created.
          headers: &dsStream
            Stream-Next-Offset: *string
            Stream-Closed: *set
            Stream-TTL: *number
            Stream-Expires-At: {schema: *time}
            Stream-Schema: *string
            Stream-Schema-Validate: *set
        "200": {description: It exists with these settings., headers: *dsStream}
        "307": *redirect
        "404": *error
        "409": *error
        "413": *error
        default: *error
    post:
      tags: [ds]
      summary: Append or close
      parameters:
        - *partition
        - {name: Stream-Seq, in: header, description: Must sort after every earlier one on the stream., schema: *short}
        - {name: Stream-Closed, in: header, description: "Close the stream after the body, if any.", schema: *flag}
        - {name: Producer-Id, in: header, description: With an epoch and a seq; a retry is stored once., schema: *short}
        - {name: Producer-Epoch, in: header, schema: *exact}
        - {name: Producer-Seq, in: header, description: Counts requests from 0 in each epoch., schema: *exact}
      requestBody:
        description: Of the stream's type. On a JSON stream, each element of an array is a message.
        content: {"*/*": {}}
      responses:
        "204":
          description: Durable. For a producer, a duplicate or a close alone.
          headers: &dsAppended {Stream-Next-Offset: *string, Stream-Closed: *set, Producer-Epoch: *number, Producer-Seq: *number, Pico-Partition: *number}
        "200": {description: A producer's new data is durable., headers: *dsAppended}
        "307": *redirect
        "403": {description: The producer is fenced., headers: {Producer-Epoch: *number, Stream-Next-Offset: *string, Stream-Closed: *set}, content: *problem}
        "404": *error
        "409":
          description: The stream is closed or of another type, Stream-Seq did not rise, or the producer skipped a request.
          headers: {Stream-Closed: *set, Stream-Next-Offset: *string, Producer-Expected-Seq: *number, Producer-Received-Seq: *number}
          content: *problem
        "410": &gone {description: "The stream is deleted and has forks, or the offset is before its start.", content: *problem}
        "413": *error
        default: *error
    get:
      tags: [ds]
      summary: Read, or wait for data
      parameters:
        - *partition
        - {name: offset, in: query, description: "`-1`, `now`, or a Stream-Next-Offset. A live read needs it.", schema: *text}
        - *decode
        - *live
        - *cursor
        - *lastEventID
        - *ifNoneMatch
      responses:
        "200":
          description: Values joined, or as an array on a JSON stream; or `data` and `control` events.
          headers: &dsPage
            Stream-Next-Offset: *string
            Stream-Up-To-Date: *set
            Stream-Closed: *set
            Stream-Cursor: *string
            Stream-SSE-Data-Encoding: {schema: {type: string, enum: [base64]}}
            ETag: *string
          content: {text/event-stream: {}, "*/*": {}}
        "204": {description: A long poll got no data., headers: *dsPage}
        "304": {description: The page is unchanged., headers: *dsPage}
        "307": *redirect
        "404": *error
        "410": *gone
        default: *error
    head:
      tags: [ds]
      summary: Describe a stream
      parameters: [*partition]
      responses:
        "200": {description: Its settings and its end., headers: *dsStream}
        "307": *redirect
        "404": *absent
        "410": *gone
        default: *error
    delete:
      tags: [ds]
      summary: Delete a stream
      responses:
        "204": {description: Deleted.}
        "404": *absent
        "410": *gone
        default: *error

  /_streams/{stream}:
    parameters: *stream
    get:
      tags: [node]
      summary: Show a stream's settings
      responses:
        "200": {description: The settings., content: &settings {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}}
        "404": *absent
        default: &settingsError
          description: Refused, or failed.
          content: {application/json: {schema: {type: object, properties: {error: *text}}}}
    patch:
      tags: [node]
      summary: Change some of a stream's settings
      requestBody: {required: true, content: *settings}
      responses:
        "200": {description: The settings now., content: *settings}
        "404": *settingsError
        "409": *settingsError
        default: *settingsError

  /_schemas/{name}:
    parameters:
      - {name: name, in: path, required: true, description: A subject. It may hold slashes., schema: {type: string, maxLength: 255}}
    put:
      tags: [schemas]
      summary: Make a file the subject's latest version
      requestBody:
        required: true
        description: With another type, the name's extension gives the format.
        content: &schemaFile {application/avro: {}, application/schema+json: {}, application/x-protobuf: {}}
      responses:
        "204": {description: Stored.}
        "409": *settingsError
        default: *settingsError
    get:
      tags: [schemas]
      summary: Get the subject's latest version
      responses:
        "200": {description: The file as it was put., content: *schemaFile}
        "404": &noSchema {description: There is no such subject.}
        default: *settingsError
    delete:
      tags: [schemas]
      summary: Soft-delete the subject
      responses:
        "204": {description: Deleted.}
        "404": *noSchema
        "409": *settingsError
        default: *settingsError

  /_openapi.yaml:
    get:
      tags: [node]
      summary: This description
      responses:
        "200": {description: OpenAPI 3.1., content: {application/yaml: {}}}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: "Asked for by a node with `--auth required`."}
    url: {type: apiKey, in: query, name: token, description: "For reads of streams, and only a token that expires and can do nothing else."}
  responses:
    Error: {description: "Refused, or failed.", content: *problem}
    Redirect: {description: Another node owns the stream., headers: {Location: *string}}
  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: "A code, such as bad_request, closed or unavailable."}
        message: *text
        next_seq: *count
    Record:
      type: object
      description: Each `_b64` field stands in for its twin where the bytes are not UTF-8.
      properties:
        seq: {type: integer, format: int64, readOnly: true}
        timestamp: {type: integer, format: int64, readOnly: true, description: Unix milliseconds.}
        key: &optionalText {type: [string, "null"]}
        key_b64: &base64 {type: string, contentEncoding: base64}
        body: {type: [string, "null"], description: Null is a tombstone.}
        body_b64: *base64
        headers:
          oneOf:
            - {type: object}
            - {type: array, items: {type: object, required: [name], properties: {name: *text, value: *optionalText, value_b64: *base64}}}
        headers_b64: {type: object, additionalProperties: *base64}
    Stream:
      type: object
      description: Its seqs are summed over its partitions, and are null if an owner cannot be asked.
      properties:
        name: *text
        content_type: *text
        start_seq: &optionalCount {type: [integer, "null"], format: int64}
        next_seq: *optionalCount
        closed: *flag
        partitions: *positive
        ttl: *count
        expires_at: *time
        unavailable: *text
    Listing:
      type: object
      properties:
        streams: &streams {type: array, items: {$ref: "#/components/schemas/Stream"}}
        items: *streams
        has_more: *flag
        next: *optionalText
    Settings:
      type: object
      description: Null is none, or no limit.
      additionalProperties: false
      properties:
        schema: *optionalText
        schemaValidate: *flag
        kafkaTopic: *optionalText
        partitions: {type: integer, minimum: 1, maximum: 100000, description: It can only grow.}
        retentionMs: *optionalCount
        retentionBytes: *optionalCount
