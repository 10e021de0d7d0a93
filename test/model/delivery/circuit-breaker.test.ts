import * as fc from 'fast-check';
import { getNextBreakerState, type BreakerState } from '../../../src/model/delivery/circuit-breaker.js';
import { classifyResponse } from '../../../src/model/delivery/outcome.js';
import { expectProperty } from '../../support/properties.js';

function getPauseReasonAfter(statuses: readonly number[], pauseReason: BreakerState['pauseReason'] = null) {
  let state: BreakerState = { failures: 0, pauseReason };
  for (const status of statuses)
    state = getNextBreakerState(state, classifyResponse({ status, body: new Uint8Array() }), status, 3);
  return state.pauseReason;
}

test.each([
  [[500, 500], null],
  [[500, 429, 302], 'failing'],
  [[500, 500, 200, 500, 500], null],
  [[500, 500, 404, 500], null],
  [[404, 404, 404], null],
  [[500, 500, 500, 200], null],
  [[500, 500, 500, 200, 500], null],
  [[500, 500, 500, 404], 'failing'],
  [[410], 'gone'],
  [[500, 500, 500, 410], 'gone'],
])('with a threshold of 3, the statuses %j result in pauseReason %s', (statuses, reason) => {
  expect(getPauseReasonAfter(statuses)).toBe(reason);
});

test('a format_error neither increases nor resets the failure count', () => {
  const state = { failures: 2, pauseReason: null };
  expect(getNextBreakerState(state, 'format_error', null, 3)).toEqual(state);
});

test('no response ends or changes a manual or gone pause', () =>
  expectProperty(
    fc.property(
      fc.array(fc.constantFrom(200, 404, 410, 500)),
      fc.constantFrom('manual', 'gone'),
      (statuses, reason) => {
        expect(getPauseReasonAfter(statuses, reason)).toBe(reason);
      },
    ),
  ));
