import { jest } from '@jest/globals';
import { generateUuid, getUuidTime } from '../../src/model/uuid.js';
import { range } from '../support/fixtures.js';

afterEach(() => void jest.restoreAllMocks());

test('ids are UUIDv7 and ascend, also when the counter overflows or the clock moves backwards', () => {
  const now = Date.now() + 1;
  const clock = jest.spyOn(Date, 'now').mockReturnValue(now);
  const ids = range(10_000).map(generateUuid);
  clock.mockReturnValue(now - 5000);
  ids.push(generateUuid());
  expect([...new Set(ids)].sort()).toEqual(ids);
  expect(
    ids.filter((id) => !/^[\da-f]{8}-[\da-f]{4}-7[\da-f]{3}-[89ab][\da-f]{3}-[\da-f]{12}$/.test(id)),
  ).toEqual([]);
  expect([ids[0], ids.at(-1)].map((id) => getUuidTime(id).getTime())).toEqual([now, now + 2]);
});
