import { Injectable } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { JobEvent, OnWebhookAlert } from '../../src/index.js';
import { Store } from '../../src/store/store.js';
import {
  acme,
  createTestApp,
  waitUntil,
  createJobEvent,
  createReceiver,
  describeEachStore,
} from '../support/app.js';
import { NO_RETRY } from '../support/fixtures.js';
import { interceptStoreCalls } from '../support/overrides.js';

@Injectable()
class AlertRecorder {
  readonly kinds: string[] = [];

  @OnWebhookAlert()
  recordAlert({ kind }) {
    this.kinds.push(kind);
  }
}

/** The next call of `operation` commits and then reports an error, as when the connection drops after COMMIT. */
function failAfterNextCommit({ app }, operation: string) {
  const { backend } = app.get(Store);
  const { call } = backend;
  const fault = { isInjected: false };
  backend.call = async (name, args) => {
    const result = await call(name, args);
    if (name !== operation || fault.isInjected) return result;
    fault.isInjected = true;
    throw new Error('Connection terminated unexpectedly');
  };
  return fault;
}

describeEachStore('a write that commits and then reports an error', (createStore) => {
  async function createSender(options = {}, fields = {}) {
    const store = createStore();
    const receiver = await createReceiver();
    const sender = await createTestApp(
      { ...store.options, ...options },
      { imports: [EventEmitterModule.forRoot()], providers: [AlertRecorder] },
    );
    await sender.manager.register(acme, { url: receiver.url, ...fields });
    return { ...sender, store, receiver, alertKinds: sender.app.get(AlertRecorder).kinds };
  }

  test('publishes each alert once and counts the attempt once', async () => {
    const sender = await createSender({
      retryPolicy: NO_RETRY,
      circuitBreaker: { failures: 1, probeMs: 60_000 },
    });
    sender.receiver.handler = 500;
    const fault = failAfterNextCommit(sender, 'completeAttempts');
    await sender.manager.enqueue(acme, createJobEvent());
    await waitUntil(() => expect(sender.alertKinds).toEqual(['dead-letter', 'paused']), 10_000);
    expect(fault.isInjected).toBe(true);
    expect(await sender.history.stats(acme)).toMatchObject([{ failed: 1, deadLetters: 1 }]);
    expect(sender.receiver.requests).toHaveLength(1);
  });

  test('retries failed statistics, and counts no attempt twice', async () => {
    const sender = await createSender();
    const fault = failAfterNextCommit(sender, 'upsertHourlyStats');
    let remainingFailures = 1;
    interceptStoreCalls(sender, (name) => {
      if (name === 'upsertHourlyStats' && remainingFailures-- > 0) throw new Error('disk I/O error');
    });
    await sender.manager.dispatch(acme, createJobEvent());
    await waitUntil(() => expect(fault.isInjected).toBe(true), 10_000);
    await sender.manager.dispatch(acme, createJobEvent());
    expect(await sender.history.stats(acme)).toMatchObject([{ succeeded: 2 }]);
  });

  test('stores the events of a plain emit once, in order', async () => {
    const sender = await createSender({}, { ordered: true });
    const fault = failAfterNextCommit(sender, 'insertEvents');
    const emit = (index: number) =>
      sender.app.get(EventEmitter2).emit('job', new JobEvent(createJobEvent({ ...acme, data: { index } })));
    emit(0);
    emit(1);
    await waitUntil(() => expect(fault.isInjected).toBe(true));
    await sender.manager.dispatch(acme, createJobEvent({ data: { index: 2 } }), { until: 'settled' });
    expect(sender.receiver.requests.map(({ json }) => json.data.index)).toEqual([0, 1, 2]);
    expect(await sender.store.query('select id from webhook_events')).toHaveLength(3);
  });
});
