import {
  normalizeUrl,
  parseDecimal,
  parseUrl,
  trimPasted,
} from '../../../src/admin/portal/ui/utils/input.ts';

it.each([
  'example.com/hooks',
  '\u00a0https://example.com/hooks\u200b\n',
  '\ufeffhttps://example.com/\u200bhooks',
  '<https://example.com/hooks>',
  '“example.com/hooks”',
  'https:/example.com/hooks',
  'https//example.com/hooks',
  '//example.com/hooks',
])('normalizes the URL %j', (input) => {
  expect(parseUrl('url', input)).toBe('https://example.com/hooks');
});

it('keeps an explicit scheme, and does not read a port as one', () => {
  expect(['http://a.example', 'a.example:8443/x', 'httpbin.example'].map(normalizeUrl)).toEqual([
    'http://a.example',
    'https://a.example:8443/x',
    'https://httpbin.example',
  ]);
});

it.each(['', '/hooks', 'https://', 'example.com/a b'])('rejects the URL %j', (input) => {
  expect(() => parseUrl('url', input)).toThrow(expect.objectContaining({ field: 'url' }));
});

it.each([
  ['2,5', 2.5],
  ['\u00a02.5 ', 2.5],
  ['0,125', 0.125],
  ['１０', 10],
  ['.5', 0.5],
  [' ', null],
])('parses the number %j', (input, expected) => {
  expect(parseDecimal('rate', input)).toBe(expected);
});

it.each([
  ['1,000', 'Write 1000 or 1.000'],
  ['30s', 'no unit'],
  ['-1', 'positive'],
  ['1,2,3', 'like 10'],
])('rejects the number %j', (input, message) => {
  expect(() => parseDecimal('rate', input)).toThrow(message);
});

it('keeps invisible characters inside a text, where they can join emoji', () => {
  expect(trimPasted('\u200b 👩\u200d💻 a\u00a0')).toBe('👩\u200d💻 a');
});
