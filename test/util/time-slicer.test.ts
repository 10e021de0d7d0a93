import { setImmediate } from 'node:timers/promises';
import { TimeSlicer } from '../../src/util/time-slicer.js';

function* recordSteps(log: string[], name: string, stepCount: number) {
  for (let index = 0; index < stepCount; index++) yield void log.push(name);
  return name;
}

test('alternates between keys, and runs the tasks of one key in order', async () => {
  const slicer = new TimeSlicer();
  const log: string[] = [];
  const results = await Promise.all([
    slicer.runTask('a', recordSteps(log, 'a1', 2)),
    slicer.runTask('a', recordSteps(log, 'a2', 1)),
    slicer.runTask('b', recordSteps(log, 'b', 2)),
  ]);
  expect(results).toEqual(['a1', 'a2', 'b']);
  expect(log).toEqual(['a1', 'b', 'a1', 'b', 'a2']);
});

test('an endless task lets the event loop and other keys run, until it is aborted', async () => {
  const slicer = new TimeSlicer();
  const endless = slicer.runTask('a', { next: () => ({ done: false, value: undefined }) });
  await setImmediate();
  expect(await slicer.runTask('b', recordSteps([], 'b', 3))).toBe('b');
  slicer.abortTasks(new Error('closed'));
  await expect(endless).rejects.toThrow('closed');
  await expect(slicer.runTask('b', recordSteps([], 'b', 1))).rejects.toThrow('closed');
});

test('an error rejects only its own task', async () => {
  const slicer = new TimeSlicer();
  const failing = slicer.runTask('a', {
    next() {
      throw new Error('failed');
    },
  });
  const next = slicer.runTask('a', recordSteps([], 'next', 1));
  await expect(failing).rejects.toThrow('failed');
  expect(await next).toBe('next');
});
