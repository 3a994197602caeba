// Usage: node client.js URL LIVE COUNT
// Tails a new JSON stream while it writes COUNT messages and closes it, and prints each message that the tail got.
import { DurableStream, IdempotentProducer } from "@durable-streams/client";

const [url, live, count] = process.argv.slice(2);
const stream = await DurableStream.create({ url, contentType: "application/json" });
await stream.append(JSON.stringify({ n: 0 }));

const tail = await stream.stream({ offset: "-1", live });
const tailing = (async () => {
  for await (const message of tail.jsonStream()) console.log(JSON.stringify(message));
})();

const producer = new IdempotentProducer(stream, "writer", {
  maxBatchBytes: 100, // So that several requests are in flight.
  onError(error) {
    throw error;
  },
});
for (let n = 1; n < Number(count); n++) producer.append(JSON.stringify({ n }));
await producer.flush();
await stream.close();
await tailing;
