import { KeyedSemaphore } from '../../src/util/keyed-semaphore.js';

test('a burst on one key runs in order and does not block a call on another key', async () => {
  const semaphore = new KeyedSemaphore(2);
  const releaseSignal = Promise.withResolvers<void>();
  const startedIndexes: number[] = [];
  const burst = Array.from({ length: 100 }, (_, index) =>
    semaphore.run('acme', async () => {
      startedIndexes.push(index);
      await releaseSignal.promise;
    }),
  );
  expect(await semaphore.run('globex', async () => startedIndexes.length)).toBe(1);
  releaseSignal.resolve();
  await Promise.all(burst);
  expect(startedIndexes).toEqual([...burst.keys()]);
});
