export type { StubAnswer } from './testing/stub-response.js';
export type { SentTokenRequest } from './testing/stub-token-transport.js';
export type { SentRequest } from './testing/stub-transport.js';
export { WebhookTester } from './testing/webhook-tester.js';
export { WebhookTestingModule, type WebhookTestingOptions } from './testing/webhook-testing.module.js';
