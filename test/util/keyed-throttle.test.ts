import { KeyedThrottle } from '../../src/util/keyed-throttle.js';

test("another key's task and the event loop run between one key's tasks, also after a task that throws", async () => {
  const throttle = new KeyedThrottle();
  const order: string[] = [];
  const failingTask = () => {
    order.push('a1');
    setImmediate(() => order.push('event loop'));
    throw new Error('invalid');
  };
  const results = await Promise.allSettled([
    throttle.run('a', 200, failingTask),
    throttle.run('a', 1, () => order.push('a2')),
    throttle.run('b', 1, () => order.push('b1')),
  ]);
  expect(order).toEqual(['a1', 'b1', 'event loop', 'a2']);
  expect(results.map(({ status }) => status)).toEqual(['rejected', 'fulfilled', 'fulfilled']);
});

test('an aborted task is skipped and adds no delay', async () => {
  const throttle = new KeyedThrottle();
  await expect(throttle.run('a', 3_600_000, () => 'aborted', AbortSignal.abort())).rejects.toBeDefined();
  expect(await throttle.run('a', 1, () => 'next')).toBe('next');
});
