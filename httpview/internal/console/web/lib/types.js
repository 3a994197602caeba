// The shapes of the admin API's replies, as far as the console uses them.

/**
 * @template T
 * @typedef {{items: T[], next: string | null}} Listing
 */

/**
 * @typedef {{nodeId: number, error: string}} Unasked
 * @typedef {{stream: string | null, partition: number, streamId: number, fromNode: number, toNode: number, pending: boolean}} Transfer
 * @typedef {{clusterId: string, nodeId: number, caughtUp: boolean, streamCount: number, objectCount: number, objectBytes: number,
 *   rebalancing: boolean, pendingTransferCount: number, pendingTransfers: Transfer[]}} Cluster
 * @typedef {{nodeId: number, nodeEpoch: number, state: string, slots: number, streamCount: number, local: boolean, leaseHolder: boolean,
 *   advertisedAddress: string | null, kafkaAddress: string | null, adminAddress: string | null}} ClusterNode
 * @typedef {{bySize: {stream: string, name: string | null, storedBytes: number}[],
 *   byRate: {stream: string, name: string | null, bytesPerSecond: number}[], unavailable: Unasked[]}} Overview
 *
 * @typedef {{name: string | null, stream: string, id: string, contentType: string, partitions: number, storedBytes: number}} Topic
 * @typedef {Topic & {configs: Record<string, string>, effectiveConfigs: Record<string, string>}} TopicDetail
 * @typedef {Listing<Topic> & {scanned: number, exact: Topic | null}} SearchPage
 * @typedef {{partition: number, ownerNodeId: number, state: string, startOffset: number | null, endOffset: number | null,
 *   storedBytes: number, pendingTransfer: {toNode: number} | null, unavailable?: string}} Partition
 *
 * @typedef {{seq: number, timestamp: number, key?: string, key_b64?: string, body?: string | null, body_b64?: string,
 *   headers?: Record<string, string>, headers_b64?: Record<string, string>}} StoredRecord
 * @typedef {Listing<StoredRecord> & {fromOffset: number, nextOffset: number, startOffset: number, stableOffset: number}} RecordPage
 *
 * @typedef {{group: string, state: string, type: string, protocol: string, coordinatorNodeId: number, memberCount: number,
 *   partitionCount: number, lag: number | null, unavailable?: string}} Group
 * @typedef {{memberId: string, instanceId: string | null, clientId: string, clientHost: string, assignment: Record<string, number[]> | null}} Member
 * @typedef {{topic: string, partition: number, offset: number, endOffset: number | null, lag: number | null, unavailable?: string}} Offset
 *
 * @typedef {{version: number, id: number, format: string}} Version
 * @typedef {{subject: string, compatibility: string, versionCount: number, latest: Version}} Subject
 * @typedef {Version & {compatibility: string, schema: string, references: {name: string, subject: string, version: number}[]}} Schema
 *
 * @typedef {{exact?: string, prefix?: string}} Matcher
 * @typedef {"streams" | "tokens" | "consumerGroups" | "transactionalIds"} MatcherList
 * @typedef {Record<MatcherList, Matcher[]> & {groups: Record<string, Record<string, boolean>>, ops: string[], audiences: string[],
 *   autoPrefixStreams: boolean, expiresAtMs: number | null}} Scope
 * @typedef {{id: string, scope: Scope, createdAtMs: number, issuedBy: string | null}} Token
 */
export {};
