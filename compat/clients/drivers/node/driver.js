// Drives kafkajs. Usage: driver.js ADDRESS VERB... compat/clients/doc.go describes the verbs.
'use strict'

const { once } = require('node:events')
const { readFileSync } = require('node:fs')
const { Kafka } = require('kafkajs')

const [address, verb, ...args] = process.argv.slice(2)
const print = console.log
console.log = console.info = console.error // kafkajs logs there, and standard output is for records.
const kafka = new Kafka({ brokers: [address] })

async function create(topic, partitions) {
  const admin = kafka.admin()
  await admin.connect()
  if (!(await admin.createTopics({ topics: [{ topic, numPartitions: Number(partitions) }] }))) {
    throw new Error(`${topic} exists already`)
  }
  await admin.disconnect()
}

async function produce(topic) {
  const lines = readFileSync(0, 'utf8').split('\n').slice(0, -1)
  const messages = lines.map(line => line.split('=')).map(([key, value]) => ({ key, value }))
  const producer = kafka.producer()
  await producer.connect()
  await producer.send({ topic, messages })
  await producer.disconnect()
}

// join runs a consumer, which reads committed records by default.
async function join(topic, groupId, options) {
  const consumer = kafka.consumer({ groupId })
  consumer.on(consumer.events.CRASH, ({ payload }) => payload.restart || fail(payload.error))
  await consumer.connect()
  await consumer.subscribe({ topics: [topic], fromBeginning: true })
  await consumer.run(options)
  return consumer
}

async function consume(topic, group) {
  const stop = once(process, 'SIGTERM')
  const consumer = await join(topic, group, { eachMessage: async ({ message }) => print(`${message.key}=${message.value}`) })
  await stop
  await consumer.disconnect()
}

async function copy(source, target, group, count, ...outcomes) {
  const producer = kafka.producer({ transactionalId: group, idempotent: true, maxInFlightRequests: 1 })
  await producer.connect()

  const messages = []
  const offsets = new Map()
  let finishReading
  const read = new Promise(resolve => (finishReading = resolve))
  const consumer = await join(source, group, {
    autoCommit: false,
    eachMessage: async ({ partition, message: { key, value, offset } }) => {
      offsets.set(partition, { partition, offset: String(BigInt(offset) + 1n) })
      if (messages.push({ key, value }) === Number(count)) finishReading()
    },
  })
  await read

  for (const outcome of outcomes) {
    const transaction = await producer.transaction()
    await transaction.send({ topic: target, messages })
    await transaction.sendOffsets({ consumerGroupId: group, topics: [{ topic: source, partitions: [...offsets.values()] }] })
    await (outcome === 'commit' ? transaction.commit() : transaction.abort())
  }
  await Promise.all([consumer.disconnect(), producer.disconnect()])
}

function fail(error) {
  console.error(error)
  process.exit(1)
}

const verbs = { create, produce, consume, copy }
verbs[verb](...args).catch(fail)
