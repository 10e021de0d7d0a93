import { randomUUID } from 'node:crypto';
import { createOperationsProxy } from '../../src/store/operations.js';
import type { Store } from '../../src/store/store.js';
import { describeEachStore, type TestStore } from '../support/app.js';
import { StoreDriver } from '../support/store-driver.js';
import { defineBulkEventTests } from './conformance/bulk-events.js';
import { defineClaimTests } from './conformance/claims.js';
import { defineDeadLetterTests } from './conformance/dead-letters.js';
import { defineDeliveryControlTests } from './conformance/delivery-controls.js';
import { defineEncryptionTests } from './conformance/encryption.js';
import { defineEventTests } from './conformance/events.js';
import { defineFormatTests } from './conformance/formats.js';
import { defineHealthTests } from './conformance/health.js';
import { defineHistoryTests } from './conformance/history.js';
import { defineIsolationTests } from './conformance/isolation.js';
import { defineOperatorTests } from './conformance/operator.js';
import { definePullTests } from './conformance/pull.js';
import { defineQueueTests } from './conformance/queues.js';
import { defineRegistrationTests } from './conformance/registrations.js';
import { defineRemovalTests } from './conformance/removal.js';
import type { ConformanceContext } from './conformance/context.js';

describeEachStore('the store', (newStore) => {
  const calledOperations = new Set<string>();
  let testStore: TestStore;
  let store: Store;
  beforeEach(async () => {
    testStore = newStore();
    store = await testStore.options.store.open();
  });
  afterEach(() => store.close());

  const operations = createOperationsProxy((name, args) => {
    calledOperations.add(name);
    // Calls with the same fairness key are serialized, so a unique key lets concurrent calls race in the database.
    return Reflect.apply(store.forTenant(randomUUID())[name], undefined, args);
  });
  const context: ConformanceContext = {
    operations,
    driver: new StoreDriver(operations),
    runSql: (text) => testStore.query(text),
  };

  describe.each([
    ['registrations', defineRegistrationTests],
    ['events', defineEventTests],
    ['bulk events', defineBulkEventTests],
    ['formats', defineFormatTests],
    ['encryption', defineEncryptionTests],
    ['claims', defineClaimTests],
    ['queues', defineQueueTests],
    ['pull queues', definePullTests],
    ['dead letters', defineDeadLetterTests],
    ['delivery controls', defineDeliveryControlTests],
    ['history', defineHistoryTests],
    ['endpoint health and alerts', defineHealthTests],
    ['operator queries', defineOperatorTests],
    ['retention and erasure', defineRemovalTests],
    ['tenant isolation', defineIsolationTests],
  ])('%s', (_name, defineTests) => {
    defineTests(context);
  });

  test('the suites above call every operation', () => {
    expect([...calledOperations].sort()).toEqual(Object.keys(operations).sort());
  });
});
