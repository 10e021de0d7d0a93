import { createReceiver } from './app.js';
import type { ReceiverOptions, ReceiverResponse } from './receiver.js';

/** Returns a receiver `handler` that keeps its requests in flight until `release(response)` is called. */
export function createDeferredResponse() {
  const { promise, resolve } = Promise.withResolvers<ReceiverResponse>();
  return { handler: () => promise, release: resolve };
}

/** Creates a receiver that blocks every request until `release(response)` is called, and none afterwards. */
export async function createBlockingReceiver(options: ReceiverOptions = {}) {
  const { handler, release } = createDeferredResponse();
  return Object.assign(await createReceiver({ ...options, respond: handler }), { release });
}
