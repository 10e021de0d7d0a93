import { IoTimeout } from './io-timeout.js';

/** Resolves with `true` when `promise` resolves, or with `false` after `timeoutMs`. An earlier rejection is passed on. */
export async function waitWithTimeout(promise: Promise<unknown>, timeoutMs: number): Promise<boolean> {
  const expiry = Promise.withResolvers<boolean>();
  const timeout = new IoTimeout(timeoutMs, () => expiry.resolve(false));
  try {
    return await Promise.race([promise.then(() => true), expiry.promise]);
  } finally {
    timeout.clear();
  }
}
