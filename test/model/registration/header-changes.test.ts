import { applyChanges, parseRegistration } from '../../../src/model/registration/registration-fields.js';

const BASIC = `Basic ${btoa('user:password')}`;
const stored = parseRegistration({
  id: 'main',
  tenantId: 'acme',
  secret: 'a-secret-of-the-test',
  url: 'https://user:password@a.example/',
  headers: { 'X-Key': 'key' },
});

describe('headerChanges', () => {
  it.each([
    [{ headerChanges: { 'X-New': ' new ' } }, { 'X-Key': 'key', 'X-New': 'new', Authorization: BASIC }],
    [{ headerChanges: { 'x-key': 'new' } }, { 'x-key': 'new', Authorization: BASIC }],
    [{ headerChanges: { ' x-KEY ': null, Absent: null } }, { Authorization: BASIC }],
    [{ headerChanges: { authorization: null } }, { 'X-Key': 'key' }],
    [{ headerChanges: { Authorization: 'Bearer b' } }, { 'X-Key': 'key', Authorization: 'Bearer b' }],
    [
      { url: 'https://b.example/', headerChanges: { 'X-Key': 'new', Authorization: null } },
      { 'X-Key': 'new' },
    ],
    [
      { url: 'https://u:p@b.example/', headerChanges: { 'X-Key': null } },
      { Authorization: `Basic ${btoa('u:p')}` },
    ],
  ])('applies %j', (changes, expectedHeaders) => {
    expect(applyChanges(stored, changes).headers).toEqual(expectedHeaders);
  });

  it.each([
    [{ url: 'https://b.example/', headerChanges: { 'X-Key': 'new' } }, /different origin.*"Authorization"/],
    [{ url: 'https://b.example/', headerChanges: {} }, /different origin/],
    [{ headers: {}, headerChanges: {} }, /both headers and headerChanges/],
    [{ headerChanges: { Host: 'x' } }, /reserved/],
    [
      { headerChanges: Object.fromEntries(Array.from({ length: 64 }, (_, index) => [`X-${index}`, 'x'])) },
      /at most 64/,
    ],
  ])('rejects case %#', (changes, message) => {
    expect(() => applyChanges(stored, changes)).toThrow(message);
  });
});
