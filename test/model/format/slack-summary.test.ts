import * as fc from 'fast-check';
import { buildSlackSummary } from '../../../src/model/format/slack-summary.js';
import { expectProperty } from '../../support/properties.js';

function summarizeEvent(data: unknown, jobId: string | null = null): string {
  return buildSlackSummary({ type: 'invoice.paid', jobId, data: Buffer.from(JSON.stringify(data)) } as never);
}

test('has the type, the job and the scalar fields', () => {
  expect(summarizeEvent({ total: 12.5, lines: [1], customer: 'Zoë & Co' }, 'job-1')).toBe(
    'invoice.paid (job job-1)\ntotal: 12.5\ncustomer: Zoë &amp; Co',
  );
  expect(summarizeEvent('paid')).toBe('invoice.paid\ndata: paid');
});

test('is short for large data', () => {
  const data = Object.fromEntries(
    Array.from({ length: 500 }, (_, index) => [`field${index}`, '<'.repeat(1000)]),
  );
  expect(summarizeEvent(data).length).toBeLessThan(4000);
});

test('has no mention or link, whatever the data contains', () => {
  const fragment = fc.constantFrom(
    '<!channel>',
    '<@U1>',
    '@here',
    '#general',
    '<https://a.example|b>',
    'https://a.example',
    'a.example',
    'mailto:a',
    '\n',
    '&lt;',
  );
  const text = fc.array(fc.oneof(fragment, fc.string()), { maxLength: 4 }).map((parts) => parts.join(''));
  return expectProperty(
    fc.property(text, text, text, (name, value, jobId) => {
      const summary = summarizeEvent({ [name]: value }, jobId).slice('invoice.paid'.length);
      expect(summary).not.toMatch(/[<>]|[@#]\w|:\/|[.:][a-z]/i);
      expect(summary.split('\n')).toHaveLength(2);
    }),
  );
});
