import { PendingBytesLimiter } from '../../../src/engine/enqueue/pending-bytes-limiter.js';

const KIB = 2 ** 10;
const MIB = 2 ** 20;

/** Creates a limiter that one tenant has filled. Each call counts for 1 KiB more than its data. */
function createFullLimiter() {
  const limiter = new PendingBytesLimiter();
  limiter.acquire('burst', 256 * MIB - KIB);
  return limiter;
}

test('above the limit, a tenant is accepted until it has 64 KiB pending', () => {
  const limiter = createFullLimiter();
  for (let call = 0; call < 64; call++) limiter.acquire('low-volume', 0);
  expect(() => limiter.acquire('low-volume', 0)).toThrow('256 MiB');
  expect(() => limiter.assertCapacity('low-volume')).toThrow('256 MiB');
  expect(() => limiter.assertCapacity('another')).not.toThrow();
});

test('above the limit, all low-volume tenants share 4 MiB, until a call releases its bytes', () => {
  const limiter = createFullLimiter();
  for (let tenant = 0; tenant < 4096; tenant++) limiter.acquire(`low-volume-${tenant}`, 0);
  expect(() => limiter.acquire('late', 0)).toThrow('256 MiB');
  limiter.release('low-volume-0', 0);
  expect(() => limiter.assertCapacity('late')).not.toThrow();
  expect(() => limiter.acquire('late', 0)).not.toThrow();
});
