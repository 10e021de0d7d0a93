import { AsyncLocalStorage } from 'node:async_hooks';
import { Injectable } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule } from '@nestjs/event-emitter';
import { NEVER } from 'rxjs';
import { EmitsJobEvents, JobEvent, OnJobEvent } from '../../src/index.js';
import { waitUntil, createJobEvent, describeEachStore } from '../support/app.js';
import { createJobsApp } from './jobs-app.js';

describeEachStore('@OnJobEvent handlers', (newStore) => {
  test('run in the async context of their own emitter', async () => {
    const storage = new AsyncLocalStorage<string>();
    const contexts: Record<string, string | undefined> = {};
    @Injectable()
    class Jobs {
      @EmitsJobEvents({ tenantId: (tenantId) => tenantId, jobId: () => 'stream' })
      async streamPages(_tenantId: string) {
        return NEVER;
      }

      @OnJobEvent() recordContext({ tenantId, type }: JobEvent) {
        contexts[`${tenantId} ${type}`] = storage.getStore();
      }
    }
    const { app, bus } = await createJobsApp(
      { imports: [EventEmitterModule.forRoot()], providers: [Jobs] },
      newStore().options,
    );
    const emitter = app.get(EventEmitter2);
    const tenantIds = ['acme', 'globex'];
    const subscriptions = await Promise.all(
      tenantIds.map((tenantId) =>
        storage.run(tenantId, async () => {
          emitter.emit('name', new JobEvent(createJobEvent({ tenantId, type: 'plain' })));
          await bus.emit({ tenantId }, createJobEvent({ type: 'bus' }));
          return (await app.get(Jobs).streamPages(tenantId)).subscribe();
        }),
      ),
    );
    storage.run('another caller', () => subscriptions.forEach((subscription) => subscription.unsubscribe()));

    const expected = tenantIds.flatMap((tenantId) =>
      ['plain', 'bus', 'job.started', 'job.cancelled'].map((type) => [`${tenantId} ${type}`, tenantId]),
    );
    await waitUntil(() => expect(contexts).toEqual(Object.fromEntries(expected)), 5000);
  });
});
