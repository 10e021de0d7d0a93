import { createServer } from 'node:http';
import { once } from 'node:events';
import { registerCleanup, createReceiver, describeEachStore } from '../support/app.js';
import { runChildApp } from '../support/child-app.js';

const OVERLOADED = expect.stringMatching(/^overloaded: .*256 MiB/);
const TIMEOUT_MS = 90_000;
/** `FULL_LIMITS=1` adds the cases that take minutes: 1 MiB to 1,000 endpoints, and 200,000 delivered events. */
const FULL_LIMITS = process.env.FULL_LIMITS === '1';

/** Creates a receiver that records only job ids, to limit memory use. */
async function createJobIdReceiver() {
  const jobIds: number[] = [];
  const server = createServer((request, response) => {
    request.once('data', (head) =>
      jobIds.push(Number(/"job_id":"(\d+)"/.exec(head.toString('latin1', 0, 100))[1])),
    );
    request.on('end', () => response.end());
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  registerCleanup(() => server[Symbol.asyncDispose]());
  return { jobIds, url: `http://127.0.0.1:${server.address().port}/` };
}

/** Makes 200,000 calls in one event-loop tick, then waits until no delivery is pending. */
async function sendBurst({ manager, history, tenant, input: { url, method, bytes } }) {
  await manager.register(tenant, { url });
  const data = 'x'.repeat(bytes);
  const rejections = new Set();
  const acknowledged = { count: 0, jobIdSum: 0 };
  await new Promise<void>((resolve) => {
    let pendingCount = 200_000;
    const onSettled = () => --pendingCount || resolve();
    const onRejected = ({ code, message }) => (rejections.add(`${code}: ${message}`), onSettled());
    for (let jobId = 0; jobId < 200_000; jobId++) {
      const onStored = () => (acknowledged.count++, (acknowledged.jobIdSum += jobId), onSettled());
      manager[method](tenant, { type: 'job.completed', jobId, data }).then(onStored, onRejected);
    }
  });
  const isPending = async () => (await history.list(tenant, { state: 'pending', limit: 1 })).items.length > 0;
  while (await isPending()) await new Promise((resolve) => setTimeout(resolve, 200));
  await manager.enqueue({ tenantId: 'other' }, { type: 'job.completed', jobId: 1, data });
  globalThis.gc();
  return {
    ...acknowledged,
    rejections: [...rejections],
    retainedMiB: process.memoryUsage().heapUsed / 2 ** 20,
  };
}

describeEachStore('the limits', (createStore) => {
  /** Runs each of `cases` in a child process, and returns its result or "code: message" by case name. */
  const runCasesInChild = async (cases, input?, options = {}) => {
    const main = `async (context) => {
      const outcomes = {};
      for (const [name, call] of Object.entries(await (${cases})(context)))
        outcomes[name] = await call().catch(({ code, message }) => code + ': ' + message);
      return outcomes;
    }`;
    const { result, peakMiB } = await runChildApp(main, {
      store: createStore(),
      input,
      options,
      timeoutMs: TIMEOUT_MS,
    });
    expect(peakMiB).toBeLessThan(768);
    return result;
  };

  test(
    'ids, types and keys are limited to 255 characters and a URL to 2,048',
    async () => {
      const receiver = await createReceiver();
      const outcomes = await runCasesInChild(({ manager, tenant, input: url }) => {
        const send = async ({ tenantId = crypto.randomUUID(), id = 'hook', ...event }) => {
          await manager.register({ tenantId }, { id, url });
          return manager.dispatch({ tenantId }, { type: id, jobId: 1, ...event });
        };
        const cases = {};
        for (const field of ['tenantId', 'id', 'type', 'jobId', 'idempotencyKey']) {
          // Distinct four-byte characters are incompressible, which is the worst case for an index entry.
          const createIdentifier = (length) =>
            String.fromCodePoint(
              ...Array.from({ length }, (_, index) => 0x2_0000 + ((index * index * 7919) % 40_000)),
            );
          for (const length of [0, 255, 256])
            cases[`${field} ${length}`] = () => send({ [field]: createIdentifier(length) });
          cases[`${field} far`] = () => send({ [field]: 'x'.repeat(50_000_000) });
          cases.all = () =>
            send({
              tenantId: createIdentifier(254) + 'x',
              id: createIdentifier(255),
              jobId: createIdentifier(255),
              idempotencyKey: createIdentifier(255),
            });
        }
        for (const length of [2048, 2049, 50_000_000])
          cases[`url ${length}`] = async () =>
            (await manager.register(tenant, { url: url.padEnd(length, 'x') })).url.length;
        return cases;
      }, receiver.url);
      const matchLengthError = (limit) =>
        expect.stringMatching(new RegExp(`^invalid_input: .{0,200}${limit}.{0,200}$`));
      for (const field of ['tenantId', 'id', 'type', 'jobId', 'idempotencyKey']) {
        expect(outcomes).toMatchObject({
          [`${field} 0`]: matchLengthError(255),
          [`${field} 255`]: 1,
          [`${field} 256`]: matchLengthError(255),
          [`${field} far`]: matchLengthError(255),
        });
      }
      expect(outcomes).toMatchObject({
        all: 1,
        'url 2048': 2048,
        'url 2049': matchLengthError(2048),
        'url 50000000': matchLengthError(2048),
      });
      expect(receiver.requests).toHaveLength(6);
    },
    TIMEOUT_MS,
  );

  test(
    'data is limited to maxPayloadBytes and 128 levels, and far larger data is rejected in bounded memory',
    async () => {
      const receiver = await createReceiver();
      const outcomes = await runCasesInChild(async ({ manager, history, tenant, input: url }) => {
        await manager.register(tenant, { url });
        const send = (createData) => () =>
          manager.dispatch(tenant, { type: 'job.completed', jobId: 1, data: createData() });
        const createNestingCase = (depth, wrap) => send(() => Array.from({ length: depth }).reduce(wrap, 0));
        const createExponentialTree = () => Array.from({ length: 60 }).reduce((inner) => [inner, inner], 0);
        return {
          'bytes at': send(() => 'x'.repeat(2 ** 20 - 2)),
          'bytes at, in two-byte characters': send(() => 'é'.repeat(2 ** 19 - 1)),
          'bytes above': send(() => 'x'.repeat(2 ** 20 - 1)),
          'bytes above, in two-byte characters': send(() => 'é'.repeat(2 ** 19)),
          'bytes far above, as text': send(() => 'x'.repeat(500_000_000)),
          'bytes far above, as a key': send(() => ({ ['x'.repeat(100_000_000)]: 1 })),
          'bytes far above, as a Buffer': send(() => Buffer.alloc(1_000_000_000)),
          'bytes far above, as a sparse array': send(() => Object.assign([], { length: 4_000_000_000 })),
          'bytes far above, as shared references': send(createExponentialTree),
          'bytes far above, from toJSON': send(() => ({ toJSON: createExponentialTree })),
          'depth at': createNestingCase(128, (inner) => [inner]),
          'depth above': createNestingCase(129, (inner) => ({ inner })),
          'depth far above': createNestingCase(1_000_000, (inner) => [inner]),
          'depth far above, from toJSON': createNestingCase(100_000, (inner) => ({ toJSON: () => [inner] })),
          stored: async () => (await history.list(tenant)).items.length,
        };
      }, receiver.url);
      const { stored, ...sent } = outcomes;
      const rejections = {
        bytes: expect.stringMatching(/^payload_too_large: .*1048576/),
        depth: expect.stringMatching(/^invalid_input: .*128/),
      };
      const expected = Object.keys(sent).map((name) => [
        name,
        name.includes('above') ? rejections[name.slice(0, 5)] : 1,
      ]);
      expect(Object.entries(sent)).toEqual(expected);
      expect([expected.length, stored, receiver.requests.length]).toEqual([14, 3, 3]);
    },
    TIMEOUT_MS,
  );

  test(
    'a tenant is limited to 1,000 active registrations, which all receive a large event, and a page to 250 items',
    async () => {
      const receiver = await createJobIdReceiver();
      const outcomes = await runCasesInChild(
        ({ manager, history, tenant, input: { url, bytes } }) => {
          const register = async (id, targetTenant = tenant) =>
            (await manager.register(targetTenant, { id, url })).active;
          const createPageCase = (limit) => async () => (await history.list(tenant, { limit })).items.length;
          return {
            concurrent: async () => {
              const results = await Promise.allSettled(
                Array.from({ length: 1100 }, (_, index) => register(`hook-${index}`)),
              );
              return results.filter(({ value }) => value).length;
            },
            above: () => register('one more'),
            again: () => register('hook-0'),
            'another tenant': () => register('hook-0', { tenantId: 'other' }),
            'after an unregister': () =>
              manager.unregister(tenant, 'hook-0').then(() => register('one more')),
            reactivated: () => register('hook-0'),
            'fan-out': () =>
              manager.dispatch(
                tenant,
                { type: 'job.completed', jobId: 1, data: 'x'.repeat(bytes) },
                { until: 'settled' },
              ),
            'page at': createPageCase(250),
            'page above': createPageCase(251),
            'page far above': createPageCase(1e12),
          };
        },
        { url: receiver.url, bytes: FULL_LIMITS ? 2 ** 20 - 2 : 50_000 },
      );
      const [registrationLimitError, pageLimitError] = [
        /^invalid_input: .*1000 active/,
        /^invalid_input: .*250/,
      ].map((text) => expect.stringMatching(text));
      expect(outcomes).toEqual({
        concurrent: 1000,
        above: registrationLimitError,
        again: true,
        'another tenant': true,
        'after an unregister': true,
        reactivated: registrationLimitError,
        'fan-out': 1000,
        'page at': 250,
        'page above': pageLimitError,
        'page far above': pageLimitError,
      });
    },
    TIMEOUT_MS,
  );

  test(
    'a response is read up to 64 KiB, after which its connection is closed and its status is used',
    async () => {
      const receiver = await createReceiver();
      const endless = (_, response) => {
        const writeChunks = () => response.write(Buffer.alloc(65_536)) && setImmediate(writeChunks);
        response.on('drain', writeChunks);
        writeChunks();
      };
      receiver.respondWith({ body: Buffer.alloc(65_535) }, { body: Buffer.alloc(65_537) }, endless, 200);
      const outcomes = await runCasesInChild(
        async ({ manager, tenant, input: url }) => {
          await manager.register(tenant, { url });
          const send = () => manager.dispatch(tenant, { type: 'job.completed', jobId: 1 });
          return { below: send, above: send, endless: send, next: send };
        },
        receiver.url,
        { timeoutMs: 600_000 },
      );
      expect(outcomes).toEqual({ below: 1, above: 1, endless: 1, next: 1 });
      expect(receiver.connections).toBe(3);
    },
    TIMEOUT_MS,
  );

  test(
    'calls waiting for the store are limited to 256 MiB, and the next is rejected immediately',
    async () => {
      const outcomes = await runCasesInChild(({ manager, input: data }) => {
        const enqueueEvent = () =>
          manager.enqueue(
            { tenantId: 'none' },
            { type: 'job.completed', jobId: 1, data: data.repeat(2 ** 20 - 2048) },
          );
        const createBurstCase = (length) => async () =>
          (await Promise.all(Array.from({ length }, enqueueEvent))).length;
        return { below: createBurstCase(256), above: createBurstCase(257) };
      }, 'x');
      expect(outcomes).toEqual({ below: 256, above: OVERLOADED });
    },
    TIMEOUT_MS,
  );

  test.each([
    ['enqueue', 30_000],
    ...(FULL_LIMITS
      ? [
          ['dispatch', 30_000],
          ['enqueue', 10],
          ['dispatch', 10],
        ]
      : []),
  ])(
    'of 200,000 concurrent %s calls with %i bytes, each is rejected as overloaded or delivered once',
    async (method, bytes) => {
      const { url, jobIds } = await createJobIdReceiver();
      const input = { url, method, bytes };
      const { result, peakMiB } = await runChildApp(sendBurst, {
        store: createStore(),
        input,
        heapMiB: 512,
        timeoutMs: 4 * TIMEOUT_MS,
      });
      expect(result.rejections).toEqual(result.count < 200_000 ? [OVERLOADED] : []);
      expect(result.count).toBeGreaterThan(8000);
      expect([jobIds.length, new Set(jobIds).size]).toEqual([result.count, result.count]);
      expect(jobIds.reduce((sum, jobId) => sum + jobId)).toBe(result.jobIdSum);
      expect(result.retainedMiB).toBeLessThan(100);
      expect(peakMiB).toBeLessThan(1024);
    },
    4 * TIMEOUT_MS,
  );
});
