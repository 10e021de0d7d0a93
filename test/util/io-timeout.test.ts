import { setTimeout as sleep } from 'node:timers/promises';
import { IoTimeout } from '../../src/util/io-timeout.js';

function blockEventLoop(durationMs: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

it('calls back once, unless it is cleared', async () => {
  const calls = [];
  new IoTimeout(10, () => calls.push('cleared')).clear();
  const expired = new IoTimeout(10, () => calls.push('expired'));
  await new Promise((resolve) => new IoTimeout(50, resolve));
  expired.clear();
  expect(calls).toEqual(['expired']);
});

it('excludes a stall of the event loop and expires afterwards', async () => {
  const events = [];
  const expired = new Promise((resolve) => new IoTimeout(300, () => resolve(events.push('expired'))));
  blockEventLoop(600);
  await sleep(20);
  events.push('resumed');
  await expired;
  expect(events).toEqual(['resumed', 'expired']);
});

it('expires even if every tick is a stall', async () => {
  const state = { isExpired: false };
  const timeout = new IoTimeout(50, () => (state.isExpired = true));
  for (let tick = 0; tick < 20 && !state.isExpired; tick++) {
    blockEventLoop(120);
    await new Promise(setImmediate);
  }
  timeout.clear();
  expect(state.isExpired).toBe(true);
});
