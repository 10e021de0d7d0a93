import {
  ALL_TENANTS,
  assertSameTenant,
  getScopeTenantId,
  requireTenantId,
} from '../../src/model/access/tenant.js';
import { validateIdentifier } from '../../src/model/identifier.js';
import { getFirstUuidAt, isUuid, generateUuid, getUuidTime } from '../../src/model/uuid.js';
import { expectThrownWebhookError } from '../support/properties.js';

describe('an identifier', () => {
  test.each(['a', 'a'.repeat(255), '😀'.repeat(255), '注文.作成', `'; --%_`])(
    'is returned unchanged (%#)',
    (name) => {
      expect(validateIdentifier(name, 'The id')).toBe(name);
    },
  );

  test.each(['', 'a'.repeat(256), 'a'.repeat(1e7), 'a\n', 'a\0', 'a\x7f', 'a\x85', '\ud800', 1, null])(
    'is rejected (%#)',
    (name) => {
      expect(() => validateIdentifier(name, 'The id')).toThrow(
        expectThrownWebhookError(/^The id must be a string of 1 to 255/),
      );
    },
  );
});

describe('a tenant', () => {
  test.each([
    undefined,
    null,
    {},
    { tenantId: '' },
    { tenantId: 1 },
    { tenantId: ALL_TENANTS },
    'acme',
    'ALL_TENANTS',
  ])('passed as %p is rejected, and never selects all tenants', (scope) =>
    expect(() => getScopeTenantId(scope as never)).toThrow(expectThrownWebhookError(/tenantId/)),
  );

  test('selects all tenants only with ALL_TENANTS, and only in a scope parameter', () => {
    expect([getScopeTenantId(ALL_TENANTS), getScopeTenantId({ tenantId: '*' })]).toEqual([null, '*']);
    expect(() => requireTenantId(ALL_TENANTS as never)).toThrow(expectThrownWebhookError());
  });

  test('is compared exactly', () => {
    for (const matchingId of ['acme', undefined])
      expect(() => assertSameTenant('acme', matchingId, 'The event')).not.toThrow();
    for (const differentId of ['Acme', 'acme '])
      expect(() => assertSameTenant('acme', differentId, 'The event')).toThrow(
        expectThrownWebhookError(/The event belongs/, 'tenant_mismatch'),
      );
  });
});

describe('ids', () => {
  test('contain their creation time', () => {
    const startTime = Date.now();
    const id = generateUuid();
    const ms = getUuidTime(id).getTime();
    expect(ms).toBeGreaterThanOrEqual(startTime);
    expect([getFirstUuidAt(ms + 1), id, getFirstUuidAt(ms)].sort()).toEqual([
      getFirstUuidAt(ms),
      id,
      getFirstUuidAt(ms + 1),
    ]);
  });

  test('sort in the order of generation, even if the clock stops or moves backwards', () => {
    const { now } = Date;
    const start = now();
    const ids = Array.from({ length: 10_000 }, (_, index) => {
      Date.now = () => (index < 9000 ? start : start - 5000);
      return generateUuid();
    });
    Date.now = now;
    expect(ids.every((id, index) => isUuid(id) && id[14] === '7' && id > (ids[index - 1] ?? ''))).toBe(true);
  });
});
