import * as fc from 'fast-check';
import { matchesAnyPattern } from '../../../src/model/event/event-patterns.js';
import { PatternSet } from '../../../src/model/event/pattern-set.js';
import { expectProperty } from '../../support/properties.js';

test('matches the same types as a linear search of its patterns', () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'b', '.', '!', 'é', '😀'), maxLength: 3 });
  const pattern = fc.oneof(
    text,
    text.map((prefix) => `${prefix}*`),
  );
  return expectProperty(
    fc.property(fc.array(pattern), fc.array(text), (patterns, types) => {
      const patternSet = new PatternSet(patterns);
      expect(types.map((type) => patternSet.matches(type))).toEqual(
        types.map((type) => matchesAnyPattern(patterns, type)),
      );
    }),
  );
});
