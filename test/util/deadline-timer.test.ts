import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { TimerFactory } from '../../src/util/timer-factory.js';

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

/** Returns the delays between runs that have these durations and each request another run immediately. */
async function measureCooldowns(durationsMs) {
  const cooldownsMs = [];
  const remainingDurations = [...durationsMs];
  let endedAt;
  const timer = new TimerFactory().createTimer('test', async () => {
    if (endedAt !== undefined) cooldownsMs.push(performance.now() - endedAt);
    await new Promise((resolve) => setTimeout(resolve, remainingDurations.shift()));
    endedAt = performance.now();
    return remainingDurations.length > 0 ? 0 : Infinity;
  });
  timer.scheduleIn(0);
  await jest.runAllTimersAsync();
  return cooldownsMs;
}

test('one slow run does not lengthen the cooldown, which would delay retries further', async () => {
  expect(await measureCooldowns([1, 150, 1, 1])).toEqual([5, 5, 5]);
});

test('a task that stays slow gets a cooldown of half its duration, up to 250 ms', async () => {
  expect(await measureCooldowns([80, 80, 80, 900, 900, 1])).toEqual([5, 40, 40, 40, 250]);
});
