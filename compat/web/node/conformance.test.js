import { runConformanceTests } from "@durable-streams/server-conformance-tests";

// The subscription cases stay off: picokafka has no subscriptions, and one of them names a host that is not ours.
runConformanceTests({ baseUrl: process.env.PICOKAFKA_URL });
