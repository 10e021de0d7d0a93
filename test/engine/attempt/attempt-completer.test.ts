import { setImmediate } from 'node:timers/promises';
import { jest } from '@jest/globals';

// The completer imports its timer from node:timers, so this mock routes it to Jest's fake globals.
jest.unstable_mockModule('node:timers', () => ({
  setTimeout: (callback: () => void, delayMs: number) => setTimeout(callback, delayMs),
  clearTimeout: (timer) => clearTimeout(timer),
}));
const { AttemptCompleter } = await import('../../../src/engine/attempt/attempt-completer.js');

beforeEach(() => jest.useFakeTimers({ doNotFake: ['setImmediate', 'nextTick', 'queueMicrotask'] }));
afterEach(() => jest.useRealTimers());

/** Creates a completer whose store records the delivery ids of each write. */
function createCompleter() {
  const writes: string[][] = [];
  const completeAttempts = async (batch) => {
    writes.push(batch.map(({ id }) => id));
    return { states: batch.map(() => null), breakerChanges: [] };
  };
  const watcher = { isWatching: (id) => id === 'awaited' };
  const completer = new AttemptCompleter({}, { operations: { completeAttempts } }, watcher, { emit() {} });
  const completeSuccess = async (id: string) => {
    completer.completeAttempt(
      { id, endpoint: { registration: {} }, event: {} },
      {
        responseClass: 'succeeded',
        attempt: { startedAt: new Date() },
        outcome: { state: 'succeeded' },
        attemptCount: 1,
      },
    );
    await setImmediate();
  };
  return { writes, completeSuccess };
}

test('writes a single result immediately, and batches the results that follow it', async () => {
  const { writes, completeSuccess } = createCompleter();
  for (const id of ['first', 'second', 'third']) await completeSuccess(id);
  expect(writes).toEqual([['first']]);
  await jest.advanceTimersToNextTimerAsync();
  expect(writes).toEqual([['first'], ['second', 'third']]);
});

test('ends the linger time for a result that a caller awaits', async () => {
  const { writes, completeSuccess } = createCompleter();
  for (const id of ['first', 'second', 'awaited']) await completeSuccess(id);
  expect(writes).toEqual([['first'], ['second', 'awaited']]);
});
