import { Injectable, type Provider } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { JobEvent, JobEvents, OnJobEvent, WebhookManager } from '../../src/index.js';
import { acme, waitUntil, createJobEvent } from '../support/app.js';
import { createJobsApp } from './jobs-app.js';

const createEvent = (fields: object = acme) => new JobEvent(createJobEvent(fields));

async function createAppWithEmitter(options = {}, providers: Provider[] = []) {
  const testApp = await createJobsApp({ imports: [EventEmitterModule.forRoot(options)], providers });
  return { ...testApp, emitter: testApp.app.get(EventEmitter2) };
}

test.each([{}, { wildcard: true }, { global: false }])(
  'delivers a JobEvent from an emitter with %j',
  async (options) => {
    const { emitter, handledEvents, listStoredTypes, receiver } = await createAppWithEmitter(options);
    emitter.on('any.name', () => 'listener result');
    const event = createEvent();
    expect(await emitter.emitAsync('any.name', event)).toEqual(['listener result']);
    expect(handledEvents).toEqual([event]);
    expect(await listStoredTypes()).toEqual(['job.completed']);
    emitter.emit('another', createEvent());
    await receiver.waitForRequests(2);
  },
);

test('delivers an event once although listeners forward it', async () => {
  let forwardedCount = 0;
  @Injectable()
  class EventForwarder {
    constructor(
      private readonly manager: WebhookManager,
      private readonly bus: JobEvents,
      private readonly emitter: EventEmitter2,
    ) {}
    @OnEvent('first') async forwardToBus(event: JobEvent) {
      await Promise.all([this.manager.dispatch(acme, event), this.bus.emit(acme, event)]);
      forwardedCount++;
    }
    @OnJobEvent() async forwardToEmitter(event: JobEvent) {
      await this.emitter.emitAsync('second', event);
      forwardedCount++;
    }
  }
  const { emitter, handledEvents, listStoredTypes, logs } = await createAppWithEmitter({}, [EventForwarder]);
  emitter.emit('first', createEvent());
  await waitUntil(() => expect(forwardedCount).toBe(2));
  expect([(await listStoredTypes()).length, handledEvents.length, logs]).toEqual([1, 1, []]);
});

test('after shutdown, emitAsync rejects and a plain emit logs it', async () => {
  const { emitter, close, logs } = await createAppWithEmitter();
  await close();
  await expect(emitter.emitAsync('a', createEvent())).rejects.toMatchObject({ code: 'store_unavailable' });
  emitter.emit('a', createEvent());
  await waitUntil(() =>
    expect(logs).toContainEqual(expect.stringMatching(/"job-1".* was not stored.*closed/)),
  );
});

test('unstored events are logged once, and an invalid event is still logged', async () => {
  const { emitter, close, logs } = await createAppWithEmitter();
  await close();
  for (let count = 0; count < 100; count++) emitter.emit('a', createEvent());
  await expect(emitter.emitAsync('a', createEvent())).rejects.toThrow(/closed/);
  emitter.emit('a', createEvent({}));
  await waitUntil(() => expect(logs.at(-1)).toMatch(/Add a tenantId/));
  expect(logs.filter((line) => line.includes('was not stored'))).toHaveLength(2);
});

test('stores an event on the second emit after the first was rejected', async () => {
  const { emitter, listStoredTypes } = await createAppWithEmitter();
  const data: { size: unknown } = { size: 1n };
  const event = createEvent({ ...acme, data });
  await expect(emitter.emitAsync('a', event)).rejects.toThrow(/bigint/);
  data.size = 1;
  await emitter.emitAsync('a', event);
  expect(await listStoredTypes()).toHaveLength(1);
});

test('rejects an event without a tenantId', async () => {
  const { emitter } = await createAppWithEmitter();
  await expect(emitter.emitAsync('a', createEvent({}))).rejects.toThrow(/Add a tenantId/);
});

test('does not affect the application’s other events', async () => {
  const { emitter, listStoredTypes } = await createAppWithEmitter();
  emitter.on('sum', (a: number, b: number) => a + b);
  expect(await emitter.emitAsync('sum', 1, 2)).toEqual([3]);
  expect(emitter.emit('job.completed', createJobEvent(acme))).toBe(false);
  expect(() => emitter.emit('error', new Error('no listener'))).toThrow('no listener');
  expect(await listStoredTypes()).toEqual([]);
});
