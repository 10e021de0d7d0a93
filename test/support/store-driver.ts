import type { CircuitBreakerOptions } from '../../src/model/resolved-options.js';
import { generateUuid } from '../../src/model/uuid.js';
import type { Operations } from '../../src/store/operations.js';
import type {
  AttemptResult,
  ClaimRequest,
  ClaimedRecord,
  EncodedRegistration,
  EventBatch,
  NewDelivery,
  NewEvent,
  StoredRegistration,
} from '../../src/store/types.js';
import { HOUR_MS } from './fixtures.js';

type Queue = Pick<StoredRegistration, 'key' | 'tenantId' | 'generation'> &
  Partial<Pick<StoredRegistration, 'pullTokenDigest'>>;

export interface EventOverrides extends Partial<Omit<NewEvent, 'deliveries'>> {
  to: Queue[];
  data?: string | Buffer;
  phase?: NewDelivery['phase'];
  deliveryId?: string;
}

export const RETRY_RESULT = {
  responseClass: 'retryable',
  state: 'pending',
  status: 500,
  error: 'HTTP 500',
} as const;
export const DEAD_RESULT = {
  responseClass: 'rejected',
  state: 'dead',
  reason: 'rejected',
  status: 404,
  error: 'HTTP 404',
} as const;

export function createEncodedRegistration(changes: Partial<EncodedRegistration> = {}): EncodedRegistration {
  return {
    tenantId: 'acme',
    id: generateUuid(),
    active: 1,
    url: 'https://example.test/hooks',
    settings: '{"ordered":false}',
    format: 'default',
    publicKey: null,
    pullTokenDigest: null,
    eventPatterns: '[]',
    eventFilter: null,
    details: '{}',
    secrets: '{}',
    encryptionKeyId: null,
    dataKeyId: null,
    rateLimit: null,
    ...changes,
  };
}

export function createEventBatch(
  eventOverrides: EventOverrides[],
  options: Partial<EventBatch> = {},
): EventBatch {
  const bodies: Buffer[] = [];
  let endOffset = 0;
  const events = eventOverrides.map(({ to, phase = 'ready', deliveryId, data = '{}', ...fields }) => {
    const body = Buffer.from(data);
    bodies.push(body);
    endOffset += body.length;
    return {
      id: generateUuid(),
      tenantId: to[0]?.tenantId ?? 'acme',
      type: 'job.completed',
      jobId: 'job-1',
      occurredAt: 1_800_000_000_000,
      trace: undefined,
      key: undefined,
      size: body.length,
      offset: endOffset - body.length,
      deliveries: to.map(({ key, generation, pullTokenDigest }) => ({
        id: deliveryId ?? generateUuid(),
        registrationKey: key,
        generation,
        phase,
        isPull: Boolean(pullTokenDigest),
      })),
      ...fields,
    };
  });
  const defaults = {
    leaseMs: HOUR_MS,
    idempotencyTtlMs: HOUR_MS,
    mayContainExistingIds: false,
    mayWaitForLocks: false,
  };
  return { events, data: Buffer.concat(bodies), ...defaults, ...options };
}

export const listBatchDeliveryIds = (batch: EventBatch) =>
  batch.events.flatMap((event) => listIds(event.deliveries));
export const listIds = (rows: readonly { id: string }[]) => rows.map(({ id }) => id);

/** Returns a successful result for `row`, with `changes` applied. */
export function createAttemptResult(row: ClaimedRecord, changes: Partial<AttemptResult> = {}): AttemptResult {
  return {
    id: row.id,
    claimToken: row.claimToken,
    registrationKey: row.registrationKey,
    generation: row.generation,
    orderingKey: row.sequenceNumber === null ? null : (row.orderingKey ?? row.jobId),
    probe: false,
    responseClass: 'succeeded',
    state: 'succeeded',
    reason: null,
    retryInMs: 0,
    attempts: row.attempts + 1,
    number: row.totalAttemptCount + 1,
    startedAt: Date.now(),
    durationMs: 12,
    status: 200,
    error: null,
    response: 'ok',
    ...changes,
  };
}

/** Calls store operations in the order that the engine does, one step at a time. */
export class StoreDriver {
  constructor(readonly operations: Operations) {}

  /** Replays every dead letter of the tenant, or of all tenants for `null`. */
  async replayDeadLetters(tenantId: string | null): Promise<{ id: string; total: number }> {
    const id = generateUuid();
    const fields = {
      filter: '{}',
      request: '',
      idempotencyKey: undefined,
      upperBound: Number.MAX_SAFE_INTEGER,
    };
    await this.operations.createReplay({ id, tenantId, kind: 'replay', ...fields });
    for (;;) {
      const { total, isFullyQueued } = await this.operations.replayDeadLetters(
        tenantId,
        { replayed: false },
        id,
      );
      if (isFullyQueued) return { id, total };
    }
  }

  async register(changes: Partial<EncodedRegistration> = {}): Promise<StoredRegistration> {
    const saved = await this.operations.saveRegistration(createEncodedRegistration(changes), undefined, 1000);
    if (typeof saved === 'string') throw new Error(`saveRegistration returned '${saved}'.`);
    return saved;
  }

  /** Stores `count` events for one queue, and resolves with their delivery ids. */
  async enqueue(queue: Queue, count = 1, overrides: Partial<EventOverrides> = {}): Promise<string[]> {
    const batch = createEventBatch(Array.from({ length: count }, () => ({ to: [queue], ...overrides })));
    await this.operations.insertEvents(batch);
    return listBatchDeliveryIds(batch);
  }

  claimQueues(queues: Queue[], count = 100, options: Partial<ClaimRequest> = {}) {
    return this.operations.claimDeliveries({
      queues: queues.map(({ key }) => ({ key, count, bytes: 2 ** 30 })),
      leaseMs: HOUR_MS,
      probeMs: HOUR_MS,
      knownEventIds: [],
      ...options,
    });
  }

  async claim(queue: Queue, count = 100, options: Partial<ClaimRequest> = {}): Promise<ClaimedRecord[]> {
    return (await this.claimQueues([queue], count, options)).queues.flatMap(({ deliveries }) => deliveries);
  }

  /** Claims as a pull consumer does. */
  lease(queue: Queue, count = 100, consumerLeaseMs = HOUR_MS): Promise<ClaimedRecord[]> {
    return this.claim(queue, count, { queues: [{ key: queue.key, count, bytes: 2 ** 30, consumerLeaseMs }] });
  }

  completeAttempts(
    rows: ClaimedRecord[],
    changes: Partial<AttemptResult> = {},
    breaker?: CircuitBreakerOptions,
  ) {
    return this.operations.completeAttempts(
      rows.map((row) => createAttemptResult(row, changes)),
      breaker,
    );
  }

  /** Stores, claims and completes `count` deliveries, and resolves with their ids. */
  async enqueueAndComplete(
    queue: Queue,
    count: number,
    changes: Partial<AttemptResult> = {},
    overrides: Partial<EventOverrides> = {},
  ) {
    const ids = await this.enqueue(queue, count, overrides);
    await this.completeAttempts(await this.claim(queue, count), changes);
    return ids;
  }

  async listReadyQueueKeys(): Promise<number[]> {
    return (await this.operations.pollQueues(0)).queues.map(({ key }) => key);
  }

  async getDelivery(id: string | undefined, tenantId = 'acme') {
    return (await this.operations.findDelivery(tenantId, id!))!;
  }
}
