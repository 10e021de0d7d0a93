import { z } from 'zod';
import { describeCause } from '../../../src/admin/portal/ui/utils/causes.ts';
import { getEndpointName } from '../../../src/admin/portal/ui/utils/endpoint-name.ts';
import { formatPercent, HOUR_MS } from '../../../src/admin/portal/ui/utils/format.ts';
import { getHealthBadge } from '../../../src/admin/portal/ui/utils/health.ts';
import { aggregateHourlyCounts } from '../../../src/admin/portal/ui/utils/hourly-counts.ts';
import { listSchemaFields } from '../../../src/admin/portal/ui/utils/schema-fields.ts';

/** Each element of `hours` is `[succeeded, failed]`. The last hour starts at `lastStart`. */
function createStats(hours: number[][], lastStart = 0): any {
  const getHourStart = (index: number) =>
    new Date(lastStart - (hours.length - 1 - index) * HOUR_MS).toISOString();
  return {
    hours: hours.map(([succeeded, failed], index) => ({ start: getHourStart(index), succeeded, failed })),
  };
}

it.each([
  ['Paused', { active: true, paused: true, pauseReason: 'manual' }],
  ['Auto-paused', { active: true, paused: true, pauseReason: 'failing' }],
  ['Auto-paused', { active: true, paused: true, pauseReason: 'gone' }],
  ['Removed', { active: false, paused: true }],
])('labels a paused endpoint as %s if it is %j', (label, endpoint) => {
  expect(getHealthBadge(endpoint as any, { health: 'paused' } as any).label).toBe(label);
});

it('sums 24 hours over all endpoints, also when the server’s clock is ahead', () => {
  const start = (Math.floor(Date.now() / HOUR_MS) + 5) * HOUR_MS;
  const hours = aggregateHourlyCounts([
    createStats(
      [
        [1, 2],
        [3, 4],
      ],
      start,
    ),
    createStats([[10, 20]], start),
  ]);
  expect(hours).toHaveLength(24);
  expect(hours.slice(-3)).toEqual([
    { start: start - 2 * HOUR_MS, succeeded: 0, failed: 0 },
    { start: start - HOUR_MS, succeeded: 1, failed: 2 },
    { start, succeeded: 13, failed: 24 },
  ]);
});

it('never rounds a success rate up to 100%', () => {
  expect([0.9999, 1, 0.29, null].map(formatPercent)).toEqual(['99.9%', '100%', '29%', '–']);
});

it.each([
  ['rejected', 418, 'Your endpoint returned 418', /rejected the request/],
  ['exhausted', 302, 'Your endpoint returned 302 Found', /final URL/],
  ['exhausted', 429, 'Your endpoint returned 429 Too Many Requests', /rate limit/],
  ['exhausted', null, 'No response from your endpoint', /online/],
  ['egress_refused', null, 'Your endpoint’s address is not allowed', /public address/],
] as const)('describes the reason %s with status %s', (reason, status, title, advice) => {
  expect(describeCause(reason, status)).toEqual({ title, advice: expect.stringMatching(advice) });
});

it('names an endpoint with no description by its hostname and path, without the query string', () => {
  expect(getEndpointName({ description: ' ', url: 'https://hooks.example/in/?token=t' } as any)).toBe(
    'hooks.example/in',
  );
});

it('truncates a long name', () => {
  expect(getEndpointName({ description: 'x'.repeat(2048) } as any)).toBe(`${'x'.repeat(80)}…`);
});

it('lists the fields of a schema, including nested fields', () => {
  const schema = z.object({
    lines: z.array(z.object({ sku: z.string().nullable() })),
    kind: z.literal('a').optional(),
  });
  expect(listSchemaFields(z.toJSONSchema(schema))).toMatchObject([
    { path: 'lines', type: 'array of object', required: true },
    { path: 'lines[].sku', type: 'string | null', required: true },
    { path: 'kind', type: '"a"', required: false },
  ]);
  expect(listSchemaFields({ properties: { anything: true } })).toMatchObject([
    { path: 'anything', type: 'any' },
  ]);
});

it('lists the fields behind references, nullable objects and unions, and stops at a recursion', () => {
  const address = z.object({ city: z.string().describe('The city.') }).meta({ id: 'address' });
  const node = z.object({
    get children() {
      return z.array(node);
    },
  });
  const schema = z.object({
    billing: address,
    shipping: address.nullable(),
    tree: node,
    payment: z.union([
      z.object({ kind: z.literal('card'), last4: z.string() }),
      z.object({ kind: z.literal('cash') }),
    ]),
  });
  expect(
    listSchemaFields(z.toJSONSchema(schema)).map(
      ({ path, type, required }) => `${path}${required ? '' : '?'}: ${type}`,
    ),
  ).toEqual([
    'billing: object',
    'billing.city: string',
    'shipping: object | null',
    'shipping.city: string',
    'tree: object',
    'tree.children: array of object',
    'payment: object',
    'payment.kind: "card" | "cash"',
    'payment.last4?: string',
  ]);
  expect(
    listSchemaFields({ $ref: '#/$defs/a~1b', $defs: { 'a/b': { properties: { loop: { $ref: '#' } } } } }),
  ).toMatchObject([{ path: 'loop', type: 'object' }]);
});
