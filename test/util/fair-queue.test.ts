import * as fc from 'fast-check';
import { FairQueue } from '../../src/util/fair-queue.js';
import { expectProperty } from '../support/properties.js';

const acceptAll = () => true;

describe('FairQueue', () => {
  test("returns each item once, and each tenant's items in order, for any sequence of pushes and takes", async () => {
    const step = fc.oneof(
      fc.constantFrom('a', 'b', 'c', 'd'),
      fc.record({ tenants: fc.nat(4), items: fc.nat(4) }),
    );
    await expectProperty(
      fc.property(fc.array(step, { maxLength: 100, size: 'max' }), (steps) => {
        const queue = new FairQueue();
        const [pushed, taken] = [[], []];
        for (const [number, next] of steps.entries()) {
          if (typeof next === 'string') {
            pushed.push({ tenantId: next, number });
            queue.push(next, pushed.at(-1));
          } else {
            let capacity = next.items;
            taken.push(...queue.takeWhile(queue.listTenants(next.tenants), () => capacity-- > 0));
          }
          if (queue.isEmpty !== (taken.length === pushed.length)) return false;
        }
        taken.push(...queue.takeWhile(queue.listTenants(), acceptAll));
        const groupByTenant = (items) => Object.groupBy(items, ({ tenantId }) => tenantId);
        expect(groupByTenant(taken)).toEqual(groupByTenant(pushed));
        return queue.isEmpty;
      }),
    );
  });

  test('takes round-robin by tenant, and starts the next batch with the tenants that were not served', () => {
    const queue = new FairQueue<string>();
    for (const item of ['a1', 'a2', 'a3', 'b1', 'b2', 'c1']) queue.push(item[0], item);
    let capacity = 2;
    expect(queue.takeWhile(queue.listTenants(), () => capacity-- > 0)).toEqual(['a1', 'b1']);
    expect(queue.takeWhile(queue.listTenants(), acceptAll)).toEqual(['c1', 'a2', 'b2', 'a3']);
  });

  test("prepends items to a tenant's queue, and removes items at any position", () => {
    const queue = new FairQueue<string>();
    for (const item of ['a3', 'a4', 'b1']) queue.push(item[0], item);
    queue.prepend('a', ['a1', 'a2']);
    expect(queue.removeWhere((item) => item === 'a3' || item === 'b1')).toEqual(['a3', 'b1']);
    expect(queue.takeWhile(queue.listTenants(), acceptAll)).toEqual(['a1', 'a2', 'a4']);
    expect(queue.isEmpty).toBe(true);
  });
});
