import type { RegistrationInput, WebhookModuleOptions } from '../../src/index.js';
import { acme, createReceiver, createSqliteStore, createTestApp, type TestStore } from './app.js';

interface EndpointAppOptions extends WebhookModuleOptions {
  /** Overrides fields of the registration. */
  registration?: Partial<RegistrationInput>;
}

/** Creates a test application and an HTTPS receiver, registered for the tenant acme with the id `billing`. */
export async function createAppWithEndpoint(
  store: TestStore = createSqliteStore(),
  { registration: fields, ...options }: EndpointAppOptions = {},
) {
  const receiver = await createReceiver();
  const sender = await createTestApp({ ...store.options, ...options });
  const registration = await sender.manager.register(acme, { id: 'billing', url: receiver.url, ...fields });
  return { ...sender, sender, store, receiver, registration };
}
