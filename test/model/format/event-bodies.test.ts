import * as fc from 'fast-check';
import { decodeEventBodies, encodeEventBodies } from '../../../src/model/format/event-bodies.js';
import { expectProperty } from '../../support/properties.js';

test('decoding returns the bodies that were encoded', () => {
  const result = fc.oneof(
    fc.uint8Array().map((bytes) => ({ kind: 'body' as const, bytes: Buffer.from(bytes) })),
    fc.string({ unit: 'grapheme' }).map((message) => ({ kind: 'error' as const, message })),
    fc.constant({ kind: 'skipped' as const }),
  );
  return expectProperty(
    fc.property(fc.array(fc.tuple(fc.stringMatching(/^[\w.-]{1,64}$/), result)), (entries) => {
      expect(decodeEventBodies(encodeEventBodies(new Map(entries)))).toEqual(new Map(entries));
    }),
  );
});
