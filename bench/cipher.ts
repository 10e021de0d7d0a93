// Measures the CPU time of encrypting and decrypting one event, without a database: npm run build && node bench/cipher.ts
import { DataKey } from '../dist/store/encryption/data-key.js';
import { decryptEventColumn, encryptBatch } from '../dist/store/encryption/event-encryption.js';
import { generateUuid } from '../dist/model/uuid.js';
import type { EventBatch } from '../dist/store/types.js';
import { createEventData, range } from './harness/load.ts';
import { computeMedian } from './harness/statistics.ts';

const ROUND_COUNT = 5;
const BYTES_PER_ROUND = 16 * 2 ** 20;
const dataKey = DataKey.generate('tenant');

function createBatch(eventBytes: number, eventCount: number): EventBatch {
  const events = range(eventCount).map((index) => ({
    id: generateUuid(),
    tenantId: 'tenant',
    type: 'job.completed',
    jobId: 'job',
    occurredAt: 0,
    trace: undefined,
    key: undefined,
    offset: index * eventBytes,
    size: eventBytes,
    deliveries: [],
  }));
  const data = Buffer.from(events.map(() => JSON.stringify(createEventData(eventBytes))).join(''));
  return {
    events,
    data,
    leaseMs: 0,
    idempotencyTtlMs: 0,
    mayContainExistingIds: false,
    mayWaitForLocks: false,
  };
}

/** Resolves with the median CPU microseconds for one event, on the main thread and in the whole process. */
async function measureCpu(batch: EventBatch, processBatch: () => Promise<unknown>): Promise<string> {
  const batchCount = Math.ceil(BYTES_PER_ROUND / batch.data.length);
  const rounds: number[][] = [];
  while (rounds.length < ROUND_COUNT) {
    const [threadStart, processStart] = [process.threadCpuUsage(), process.cpuUsage()];
    for (let count = 0; count < batchCount; count++) await processBatch();
    const usages = [process.threadCpuUsage(threadStart), process.cpuUsage(processStart)];
    rounds.push(usages.map(({ user, system }) => (user + system) / batchCount / batch.events.length));
  }
  return [0, 1].map((index) => computeMedian(rounds.map((round) => round[index]!)).toFixed(1)).join(' / ');
}

const rows = [];
for (const [eventBytes, eventCount] of [
  [1024, 64],
  [10_240, 64],
  [1_000_000, 4],
] as const) {
  const batch = createBatch(eventBytes, eventCount);
  const dataKeys = batch.events.map(() => dataKey);
  const { data, events } = await encryptBatch(batch, dataKeys);
  const decryptEvents = (): Promise<unknown> =>
    Promise.all(
      events.map(({ id, ciphertext }) => {
        const { offset, size } = ciphertext!.data;
        return decryptEventColumn(data.subarray(offset, offset + size), 'data', id, 'tenant', () => dataKey);
      }),
    );
  rows.push({
    bytes: eventBytes,
    'stored bytes': Math.round(data.length / eventCount),
    'encrypt, µs (main thread / process)': await measureCpu(batch, () => encryptBatch(batch, dataKeys)),
    'decrypt, µs (main thread / process)': await measureCpu(batch, decryptEvents),
  });
}
console.table(rows);
