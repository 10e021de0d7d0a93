import { setImmediate } from 'node:timers/promises';
import { SendThrottle } from '../../../src/engine/dispatch/send-throttle.js';

function createThrottle() {
  const throttle = new SendThrottle();
  const started: string[] = [];
  const scheduleRequests = (tenantId: string, count: number, bytes = 100) => {
    for (let index = 0; index < count; index++)
      throttle.scheduleRequest(tenantId, bytes, () => started.push(`${tenantId} ${index}`));
  };
  return { throttle, started, scheduleRequests };
}

test('starts a single request immediately, and a burst in order over several ticks', async () => {
  const { throttle, started, scheduleRequests } = createThrottle();
  scheduleRequests('acme', 500);
  expect(started[0]).toBe('acme 0');
  expect(started.length).toBeLessThan(50);
  await throttle.waitForCapacity();
  expect(started.length).toBeLessThan(50);
  for (let tick = 0; tick < 20; tick++) await setImmediate();
  expect(started).toEqual(Array.from({ length: 500 }, (_, index) => `acme ${index}`));
});

test('producers wait while several tenants have many queued requests', async () => {
  const { throttle, started, scheduleRequests } = createThrottle();
  for (const tenantId of ['acme', 'globex', 'initech']) scheduleRequests(tenantId, 200);
  await throttle.waitForCapacity();
  expect(started.length).toBeGreaterThan(500);
});

test("starts one large request in each tick, and another tenant's request before the remaining ones", async () => {
  const { started, scheduleRequests } = createThrottle();
  scheduleRequests('acme', 20, 2 ** 20);
  scheduleRequests('globex', 1);
  expect(started).toEqual(['acme 0']);
  await setImmediate();
  await setImmediate();
  expect(started).toEqual(['acme 0', 'acme 1', 'globex 0', 'acme 2']);
});

test('starts two low-priority requests in each tick, and other requests do not wait for them', async () => {
  const { throttle, started, scheduleRequests } = createThrottle();
  for (let index = 0; index < 500; index++)
    throttle.scheduleRequest(`hanging-${index}`, 100, () => started.push('low'), false);
  await throttle.waitForCapacity();
  scheduleRequests('acme', 1);
  expect(started).toEqual(['low', 'low', 'acme 0']);
  for (let tick = 0; tick < 250; tick++) await setImmediate();
  expect(started).toHaveLength(501);
});
