import type { PullRegistrationInput, ReceiveOptions, WebhookModuleOptions } from '../../../src/index.js';
import { acme, createJobEvent, createTestApp, type TestApp } from '../../support/app.js';

/** Returns functions for the pull registration `inbox` of `acme`. */
export function bindConsumer({ manager, delivery }: TestApp) {
  return {
    enqueue: async (fields: object = {}) =>
      (await manager.enqueue(acme, createJobEvent(fields))).deliveryIds[0]!,
    receive: async (options?: ReceiveOptions) =>
      (await delivery.receiveDeliveries(acme, 'inbox', options)).items,
    acknowledge: (ids: string[]) => delivery.acknowledgeDeliveries(acme, 'inbox', ids),
  };
}

export async function createPullApp(
  options: WebhookModuleOptions,
  fields: Partial<PullRegistrationInput> = {},
) {
  const app = await createTestApp(options);
  const registration = await app.manager.register(acme, { id: 'inbox', mode: 'pull', ...fields });
  return { ...app, ...bindConsumer(app), registration };
}

export const listDeliveryIds = (items: readonly { deliveryId: string }[]) =>
  items.map(({ deliveryId }) => deliveryId);
