import type { Operations } from '../../../src/store/operations.js';
import type { TestStore } from '../../support/app.js';
import type { StoreDriver } from '../../support/store-driver.js';

/** Access to the store under test, which is new and empty in each test. */
export interface ConformanceContext {
  readonly operations: Operations;
  readonly driver: StoreDriver;
  readonly runSql: TestStore['query'];
}
