export type { WebhookBody } from './signing/body.js';
export type { BuiltInSignature } from './signing/schemes/built-in-schemes.js';
export type { CustomScheme, CustomVerifier, VerifyInput } from './signing/schemes/custom.js';
export {
  verifyWebhook,
  verifyWebhookSignature,
  WebhookVerificationError,
  type VerificationFailure,
} from './signing/verify.js';
export type { VerifyOptions, WebhookHeaders, WebhookSecrets } from './signing/verify-options.js';
