import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { ScheduleModule, SchedulerRegistry } from '@nestjs/schedule';
import { context, trace } from '@opentelemetry/api';
import { Transport } from '../../src/transport/transport.js';
import { Store } from '../../src/store/store.js';
import {
  acme,
  registerCleanup,
  createTestApp,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { enqueueDelivery, expectDelivery } from '../support/deliveries.js';
import { createAppWithEndpoint } from '../support/endpoint-app.js';
import { NO_RETRY, SETTLED } from '../support/fixtures.js';

const STRICT_BREAKER = { retryPolicy: NO_RETRY, circuitBreaker: { failures: 1, probeMs: 60_000 } };

function blockEventLoop(durationMs: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

/** A receiver in another process, which keeps responding while this one is blocked. It prints a line for each request. */
async function startReceiverProcess() {
  const source = `http.createServer((request, response) => {
    console.log('request');
    setTimeout(() => response.end(), 200);
  }).listen(0, '127.0.0.1', function () { console.log(this.address().port); })`;
  const child = spawn(process.execPath, ['--eval', source], {
    env: {},
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  registerCleanup(() => child.kill());
  const [port] = await once(child.stdout.setEncoding('utf8'), 'data');
  const receiver = { url: `http://127.0.0.1:${Number(port)}`, output: '', stdout: child.stdout };
  child.stdout.on('data', (text) => (receiver.output += text));
  return receiver;
}

describeEachStore('an error in the sending process', (createStore) => {
  test.each([
    ['timeoutMs', 2500],
    ["the claim's lease", 12_500],
  ])('an event loop blocked for longer than %s causes one request, recorded as 200', async (_, stallMs) => {
    const receiver = await startReceiverProcess();
    const sender = await createTestApp({ ...createStore().options, ...STRICT_BREAKER, timeoutMs: 2000 });
    await sender.manager.register(acme, { id: 'hook', url: receiver.url });
    const stalled = once(receiver.stdout, 'data').then(() => blockEventLoop(stallMs));
    const deliveryId = await enqueueDelivery(sender);
    await stalled;
    await expectDelivery(sender, deliveryId, { state: 'succeeded', attempts: [{ httpStatus: 200 }] });
    expect((await sender.manager.registration(acme, 'hook')).paused).toBe(false);
    await sender.close();
    expect(receiver.output).toBe('request\n');
  });

  test('a local failure uses no attempt and does not count for the circuit breaker', async () => {
    const { sender, receiver, manager } = await createAppWithEndpoint(createStore(), STRICT_BREAKER);
    const transport = sender.app.get(Transport);
    const send = transport.send.bind(transport);
    let remainingFailures = 2;
    transport.send = async (request) =>
      remainingFailures-- > 0
        ? { failure: 'local', message: 'Too many open files (EMFILE).' }
        : send(request);
    await expectDelivery(sender, await enqueueDelivery(sender), { state: 'succeeded', attemptCount: 1 });
    expect(receiver.requests).toHaveLength(1);
    expect((await manager.registration(acme, 'billing')).paused).toBe(false);
    expect(sender.logs).toEqual([expect.stringContaining('EMFILE')]);
  });

  test('a tracer that throws causes one request, and is logged with its stack', async () => {
    function throwFromTracer(): never {
      throw new Error('the tracer is broken');
    }
    trace.setGlobalTracerProvider({ getTracer: () => ({ startSpan: throwFromTracer }) });
    context.setGlobalContextManager({ active: throwFromTracer, disable() {} });
    registerCleanup(() => (trace.disable(), context.disable()));
    const { manager, receiver, logs } = await createAppWithEndpoint(createStore(), { timeoutMs: 3000 });
    expect(await manager.dispatch(acme, createJobEvent())).toBe(1);
    expect(receiver.requests).toHaveLength(1);
    expect(logs).toEqual(
      ['active OpenTelemetry span', 'attemptFinished'].map((source) =>
        expect.stringMatching(new RegExp(`${source}.*the tracer is broken.*at .*throwFromTracer`, 's')),
      ),
    );
  });

  test("retries are sent although the application deletes its SchedulerRegistry's timeouts", async () => {
    const receiver = await createReceiver();
    const { app, manager } = await createTestApp(createStore().options, {
      imports: [ScheduleModule.forRoot()],
    });
    await manager.register(acme, { url: receiver.url });
    const registry = app.get(SchedulerRegistry);
    const deleteTimeouts = () => registry.getTimeouts().forEach((name) => registry.deleteTimeout(name));
    const interval = setInterval(deleteTimeouts, 1);
    registerCleanup(() => clearInterval(interval));
    receiver.respondWith(500, 500);
    await manager.enqueue(acme, createJobEvent());
    expect(await receiver.waitForRequests(3, 10_000)).toHaveLength(3);
  });

  test('a retry is sent although each claim takes over 5 s', async () => {
    const { app, manager, receiver, logs } = await createAppWithEndpoint(createStore());
    const { backend } = app.get(Store);
    const { call } = backend;
    backend.call = async (name, args) => {
      const result = await call(name, args);
      if (name === 'claimDeliveries' && result.events.length > 0) await sleep(5200);
      return result;
    };
    receiver.respondWith(500);
    expect(await manager.dispatch(acme, createJobEvent(), SETTLED)).toBe(1);
    expect(receiver.requests).toHaveLength(2);
    expect(logs).toEqual([expect.stringContaining('the store or the event loop was slow')]);
  });
});
