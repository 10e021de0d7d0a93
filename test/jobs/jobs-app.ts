import { Injectable, type ModuleMetadata } from '@nestjs/common';
import { JobEvents, OnJobEvent, type JobEvent, type WebhookModuleOptions } from '../../src/index.js';
import { Store } from '../../src/store/store.js';
import { acme, createTestApp, createReceiver } from '../support/app.js';

/** Records every job event that the bus passes to its handlers. */
@Injectable()
export class JobEventRecorder {
  readonly handledEvents: JobEvent[] = [];

  @OnJobEvent()
  recordEvent(event: JobEvent) {
    this.handledEvents.push(event);
  }
}

/** Creates an application with a `JobEventRecorder` and one ordered endpoint for acme. */
export async function createJobsApp(metadata: ModuleMetadata = {}, options: WebhookModuleOptions = {}) {
  const receiver = await createReceiver();
  const testApp = await createTestApp(options, {
    ...metadata,
    providers: [JobEventRecorder, ...(metadata.providers ?? [])],
  });
  await testApp.manager.register(acme, { id: 'billing', url: receiver.url, ordered: true });
  return {
    ...testApp,
    receiver,
    bus: testApp.app.get(JobEvents),
    handledEvents: testApp.app.get(JobEventRecorder).handledEvents,
    /** Returns the event types of acme's deliveries, oldest first. */
    listStoredTypes: async () =>
      (await testApp.history.list(acme)).items.map((item) => item.eventType).reverse(),
    closeStore: () => testApp.app.get(Store).close(),
  };
}
