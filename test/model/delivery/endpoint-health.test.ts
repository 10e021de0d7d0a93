import * as fc from 'fast-check';
import { applySamples, classifyOutcomes, EMPTY_WINDOW } from '../../../src/model/delivery/endpoint-health.js';
import {
  EMPTY_LOG,
  mergeSamples,
  REORDER_WINDOW_MS,
  SampleBuffer,
} from '../../../src/model/delivery/health-log.js';
import { createHealthSamples } from '../../support/health-samples.js';
import { expectProperty } from '../../support/properties.js';

const applyOutcomes = (outcomes: string) => applySamples(EMPTY_WINDOW, createHealthSamples(outcomes));

test.each([
  ['S', 'healthy'],
  ['F', 'failing'],
  ['FFFF', 'failing'],
  ['SF', 'healthy'],
  ['SFFFF', 'degraded'],
  ['SFFFFF', 'failing'],
  ['FFFFFS', 'degraded'],
  [`FF${'S'.repeat(18)}`, 'degraded'],
  [`FF${'S'.repeat(19)}`, 'healthy'],
])('after %s, an endpoint is %s', (outcomes, health) => {
  expect(classifyOutcomes(applyOutcomes(outcomes).window.outcomes)).toBe(health);
});

test.each([
  ['FFFFSFFFF', []],
  ['SSSS', []],
  ['FFFFFFFFFFFF', ['failing 4']],
  ['FFFFFSSFFFFFSS', ['failing 4']],
  ['FFFFFSSSSSSFFFFF', ['failing 4', 'recovered 7', 'failing 15']],
])('%s changes the incident at %j', (outcomes, expectedChanges) => {
  expect(
    applyOutcomes(outcomes).changes.map(({ kind, sample }) => `${kind} ${sample.recordedAt - 1}`),
  ).toEqual(expectedChanges);
});

test('keeps the start of the current failures, and the last error while it is in the window', () => {
  expect(applyOutcomes('FSFF').window).toMatchObject({ failuresStartedAt: 3, lastError: 'Error 3' });
  expect(applyOutcomes(`F${'S'.repeat(19)}`).window).toMatchObject({
    failuresStartedAt: null,
    lastError: 'Error 0',
  });
  expect(applyOutcomes(`F${'S'.repeat(20)}`).window.lastError).toBeNull();
});

const outcomeRuns = (maxRunLength: number) =>
  fc
    .array(fc.tuple(fc.constantFrom('S', 'F'), fc.integer({ min: 1, max: maxRunLength })), { maxLength: 6 })
    .map((runs) => runs.map(([outcome, length]) => outcome.repeat(length)).join(''));

test('a buffer discards only samples that affect neither health nor incidents', async () => {
  await expectProperty(
    fc.property(outcomeRuns(6), outcomeRuns(80), (earlierOutcomes, outcomes) => {
      const { window } = applyOutcomes(earlierOutcomes);
      const samples = createHealthSamples(outcomes, 1000);
      const buffer = new SampleBuffer();
      for (const sample of samples) buffer.add(sample);
      expect(buffer.samples.length).toBeLessThanOrEqual(6 * 25);
      expect(applySamples(window, buffer.samples)).toEqual(applySamples(window, samples));
    }),
  );
});

test('the order in which processes write their samples does not change the result', async () => {
  const processIndexes = fc.array(fc.nat(2), { minLength: 36, maxLength: 36 });
  await expectProperty(
    fc.property(outcomeRuns(6), processIndexes, (outcomes, owners) => {
      const samples = createHealthSamples(outcomes);
      let log = EMPTY_LOG;
      for (const batch of Map.groupBy(samples, (_sample, index) => owners[index]).values()) {
        const result = mergeSamples(log, batch, 100);
        expect(result.changes).toEqual([]);
        log = result.log;
      }
      const { currentWindow: window, changes } = mergeSamples(log, [], 100 + REORDER_WINDOW_MS);
      expect({ window, changes }).toEqual(applySamples(EMPTY_WINDOW, samples));
    }),
  );
});
