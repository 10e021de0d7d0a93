import { setImmediate as waitForNextTick } from 'node:timers/promises';
import * as fc from 'fast-check';
import { RESPONSE_SNIPPET_BYTES } from '../../src/model/delivery/transport-result.js';
import { createReceiver, waitUntil } from '../support/app.js';
import { startRawServer, createRequest, createTransport } from './harness.js';

const fuzzOptions = { seed: 20_270_105, numRuns: Number(process.env.FUZZ_RUNS ?? 400) };

const randomText = fc.string({ unit: 'binary-ascii', maxLength: 12 });
const status = fc.oneof(fc.constantFrom(0, 99, 100, 101, 102, 103, 200, 200, 204, 304, 500), fc.nat(1100));
const header = fc.constantFrom(
  'content-length: 0',
  'content-length: 2',
  'content-length: 70000',
  'content-length: -1',
  'content-length: 99999999999999999999',
  'transfer-encoding: chunked',
  'transfer-encoding: gzip',
  'connection: close',
  'connection: keep-alive',
  'connection: upgrade',
  'upgrade: h2c',
  'keep-alive: timeout=0',
  'keep-alive: timeout=99999999999',
  'retry-after: 1',
  'location: \xff',
  '__proto__: a',
  'constructor: a',
  ' folded',
  'empty:',
);
const body = fc.constantFrom(
  '',
  '',
  'ok',
  '2\r\nok\r\n0\r\n\r\n',
  '0\r\ntrailer: a\r\n\r\n',
  'ffffffffffffffffff\r\n',
  'x'.repeat(70_000),
);
const response = fc
  .tuple(
    fc.constantFrom('1.1', '1.1', '1.1', '1.0', '2.0', '0.9'),
    status,
    fc.array(header, { maxLength: 3 }),
    body,
  )
  .map(([version, code, headers, text]) =>
    [`HTTP/${version} ${`${code}`.padStart(3, '0')} X`, ...headers, '', text].join('\r\n'),
  );
const mutatedResponse = fc
  .tuple(response, fc.nat(60), fc.nat(3), randomText)
  .map(
    ([text, offset, deleteCount, insertedText]) =>
      text.slice(0, offset) + insertedText + text.slice(offset + deleteCount),
  );
const script = fc.record({
  chunks: fc.array(fc.oneof({ arbitrary: response, weight: 4 }, mutatedResponse, randomText), {
    maxLength: 3,
  }),
  splitAt: fc.nat(80),
  closeMethod: fc.constantFrom('end', 'destroy', 'resetAndDestroy'),
  isLarge: fc.boolean(),
});

it(
  'resolves every request with a response or a transport error, for arbitrary response bytes',
  async () => {
    let currentScenario;
    async function respond(socket) {
      const { chunks, splitAt, closeMethod } = currentScenario;
      for (const chunk of chunks.flatMap((text) => [text.slice(0, splitAt), text.slice(splitAt)])) {
        socket.write(chunk, 'latin1');
        await waitForNextTick();
      }
      socket[closeMethod]();
    }
    const server = await startRawServer((socket) => socket.once('data', () => void respond(socket)));
    const transport = createTransport();
    const resultKinds = new Set();
    const property = fc.asyncProperty(script, async (scenario) => {
      currentScenario = scenario;
      const result = await transport.send(
        createRequest(server.url, { body: [Buffer.alloc(scenario.isLarge ? 200_000 : 10)] }),
      );
      resultKinds.add(result.failure ?? 'response');
      expect(
        result.failure === 'connection' ||
          (result.status >= 200 && result.body.length <= RESPONSE_SNIPPET_BYTES),
      ).toBe(true);
    });
    await fc.assert(property, fuzzOptions);

    expect(resultKinds).toEqual(new Set(['response', 'connection']));
    expect(await transport.send(createRequest((await createReceiver()).url))).toMatchObject({ status: 200 });
    await waitUntil(() => expect(server.sockets.size).toBe(0));
  },
  30_000 + fuzzOptions.numRuns * 20,
);
