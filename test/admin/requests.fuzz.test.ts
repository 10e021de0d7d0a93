import * as fc from 'fast-check';
import { describeEachStore } from '../support/app.js';
import { listAllRoutes, PLATFORMS, startHttpApp } from '../support/http-app.js';

const numRuns = Number(process.env.FUZZ_RUNS ?? 300);
const FILTER_FIELDS = [
  'deliveryId',
  'registrationId',
  'eventType',
  'jobId',
  'since',
  'until',
  'reason',
  'httpStatus',
  'replayed',
];
const REGISTRATION_FIELDS = [
  'id',
  'secret',
  'events',
  'description',
  'metadata',
  'headers',
  'retryPolicy',
  'timeoutMs',
  'rateLimitPerSecond',
  'ordered',
  'active',
];
const UNEXPECTED_FIELDS = [
  'tenantId',
  'allTenants',
  'tenantId[]',
  '__proto__',
  'constructor',
  'toString',
  '',
];
const QUERY_FIELDS: Record<string, string[]> = {
  '/registrations': ['active', 'cursor', 'limit'],
  '/dead-letters': [...FILTER_FIELDS, 'cursor', 'limit'],
  '/dead-letters/summary': FILTER_FIELDS,
  '/deliveries': [...FILTER_FIELDS.slice(0, 5), 'state', 'cursor', 'limit'],
  '/audit': ['cursor', 'limit'],
};
const CONTROL_FIELDS = ['deliveryId', 'registrationId', 'eventId', 'jobId', 'eventType', 'filter'];
const BODY_FIELDS: Record<string, string[]> = {
  '/registrations': REGISTRATION_FIELDS,
  '/registrations/:registration': REGISTRATION_FIELDS,
  '/registrations/:registration/rotate-secret': ['secret', 'overlapMs'],
  '/dead-letters/replay': [...FILTER_FIELDS, 'filter', 'dryRun', 'idempotencyKey'],
  '/deliveries/retry': CONTROL_FIELDS,
  '/deliveries/cancel': CONTROL_FIELDS,
  '/registrations/:registration/backfill': ['since', 'until', 'dryRun', 'idempotencyKey'],
};

const createWeightedArbitrary = <Value>(common: fc.Arbitrary<Value>, rare: fc.Arbitrary<Value>) =>
  fc.oneof({ arbitrary: common, weight: 9 }, { arbitrary: rare, weight: 1 });
const encodeCursor = (position: unknown) => Buffer.from(JSON.stringify(position)).toString('base64url');

describeEachStore('fuzzed requests', (createStore) => {
  it.each(PLATFORMS)(
    "no request on %s causes a 5xx response, or reads or changes another tenant's data",
    async (platform) => {
      await using httpApp = await startHttpApp(platform, { webhooks: createStore().options });
      const [caller, otherTenant] = [httpApp.createTenant(), httpApp.createTenant()];
      const ownDeliveryId = await caller.createDeadLetter();
      const foreignDeliveryId = await otherTenant.createDeadLetter('broken', {
        jobId: 'PRIVATE',
        data: 'PRIVATE',
      });
      await otherTenant.createDeadLetter('theirs');
      for (const id of ['broken', 'theirs'])
        await otherTenant.api.patch(`/registrations/${id}`, { description: 'PRIVATE' });
      const listPaths = ['/registrations', '/dead-letters', '/deliveries', '/audit'];
      const readOtherTenantLists = (query = '') =>
        Promise.all(listPaths.map(async (listPath) => (await otherTenant.api.get(listPath + query)).body));
      const listsBefore = await readOtherTenantLists();
      const cursors: string[] = (await readOtherTenantLists('?limit=1')).map(({ nextCursor }) => nextCursor);
      const portal = httpApp.createPortalClient((await caller.api.post('/portal-links')).body.url);

      const number = fc.constantFrom(0, 1, -1, 0.5, 100, 404, 2 ** 31, 2 ** 53 - 1, 1e21, 1e308);
      const text = fc.oneof(
        fc.constantFrom(
          'broken',
          'theirs',
          ownDeliveryId,
          foreignDeliveryId,
          foreignDeliveryId.toUpperCase(),
          caller.tenantId,
          otherTenant.tenantId,
        ),
        fc.constantFrom(
          '',
          ' ',
          '\0',
          '\ud800',
          '%',
          '*',
          "' or 1=1 --",
          'true',
          'null',
          'dead',
          'rejected',
          'x'.repeat(256),
        ),
        fc.constantFrom('2020-01-01', '9999-12-31T23:59:59Z', '0000-00-00', 'job.*', 'x'.repeat(32)),
        number.map(String),
        fc.string({ unit: 'binary' }),
      );
      const scalar = fc.oneof(text, number, fc.constantFrom(true, false, null));
      const cursor = fc.oneof(
        fc.constantFrom(...cursors),
        scalar.map(encodeCursor),
        fc.array(scalar, { maxLength: 3 }).map(encodeCursor),
        text,
      );
      const createFieldsArbitrary = <Value>(
        names: string[] | undefined,
        createValueArbitrary: (name: string) => fc.Arbitrary<Value>,
      ) => {
        const createEntriesArbitrary = (fieldNames: string[]) =>
          fc.array(
            fc
              .constantFrom(...fieldNames)
              .chain((name) => fc.tuple(fc.constant(name), createValueArbitrary(name))),
            { maxLength: 2 },
          );
        return createWeightedArbitrary<readonly [string, Value][]>(
          names ? createEntriesArbitrary(names) : fc.constant([]),
          createEntriesArbitrary(UNEXPECTED_FIELDS),
        );
      };
      const nested = createFieldsArbitrary(
        [...FILTER_FIELDS, 'maxAttempts', 'baseDelayMs', 'maxDelayMs'],
        () => scalar,
      ).map(Object.fromEntries);
      const value = fc.oneof(
        scalar,
        nested,
        fc.array(scalar, { maxLength: 3 }),
        fc.jsonValue({ maxDepth: 3 }),
      );
      const encodeComponent = (part: string) => encodeURIComponent(part.toWellFormed());

      const requests = fc
        .constantFrom(...listAllRoutes(':registration', ':delivery'))
        .chain(([method, template]) => {
          // `url` is never fuzzed, so the receiver's URL is the only one that can be stored.
          const baseFields: object =
            method === 'POST' && template === '/registrations' ? { url: httpApp.receiver.url } : {};
          const body = createFieldsArbitrary(BODY_FIELDS[template], () => value).map((fields) =>
            JSON.stringify({ ...baseFields, ...Object.fromEntries(fields) }),
          );
          const existingId = fc.constantFrom(
            ...(template.includes(':registration')
              ? ['broken', 'theirs']
              : [ownDeliveryId, foreignDeliveryId]),
          );
          return fc.record({
            method: fc.constant(method),
            path: fc
              .oneof(existingId, text.filter(Boolean).map(encodeComponent))
              .map((id) => template.replace(/:\w+/, () => id)),
            query: createFieldsArbitrary(method === 'POST' ? undefined : QUERY_FIELDS[template], (name) =>
              name === 'cursor' ? cursor : text,
            ),
            body: method.startsWith('P')
              ? createWeightedArbitrary(body, fc.oneof(fc.json(), fc.string()))
              : fc.constant(undefined),
            viaPortal: fc.boolean(),
          });
        });

      const statuses = new Set<number>();
      await fc.assert(
        fc.asyncProperty(requests, async ({ method, path, query, body, viaPortal }) => {
          const search = query.map((pair) => pair.map(encodeComponent).join('=')).join('&');
          const client = viaPortal ? portal : caller.api;
          const response = await client.sendRawRequest(
            method,
            `${path}?${search}`,
            { 'content-type': 'application/json' },
            body,
          );
          statuses.add(response.status);
          expect(response.status).toBeLessThan(500);
          expect(response.text).not.toContain('PRIVATE');
          expect(response.text).not.toContain(`"tenant_id":"${otherTenant.tenantId}"`);
          const items = response.body?.items ?? [response.body];
          expect(items.filter((item: any) => item?.tenantId === otherTenant.tenantId)).toEqual([]);
          // The portal's errors can also name the form field that caused them.
          const errorKeys = Object.keys(response.body ?? {}).slice(0, viaPortal ? 3 : undefined);
          expect(response.status < 400 || errorKeys.join() === 'statusCode,code,message').toBe(true);
        }),
        { numRuns, seed: 6, endOnFailure: true },
      );
      expect([...statuses]).toEqual(expect.arrayContaining([200, 201, 400, 403, 404]));
      expect(await readOtherTenantLists()).toEqual(listsBefore);
    },
    30_000 + numRuns * 50,
  );
});
