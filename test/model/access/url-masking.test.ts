import * as fc from 'fast-check';
import { maskReceiverText, maskUrl } from '../../../src/model/access/url-masking.js';
import { expectProperty } from '../../support/properties.js';

test.each([
  ['https://a-long-hostname-1234.example.com:8443/', 'https://a-long-hostname-1234.example.com:8443/'],
  ['https://h/123456789012345/1234567890123456/', 'https://h/123456789012345/[hidden]/'],
  ['https://h/?a=1&b=x=y&token&Zm9vYg==', 'https://h/?a=[hidden]&b=[hidden]&[hidden]&[hidden]'],
  ['https://user:password@h/x#key', 'https://[hidden]@h/x#[hidden]'],
  ['../1234567890123456?a=b', '../[hidden]?a=[hidden]'],
])('masks %s as %s', (url, expected) => expect(maskUrl(url)).toBe(expected));

test.each([
  'The endpoint returned 404. Is the route missing?',
  'The TLS handshake failed (ERR_SSL_SSL/TLS_ALERT_HANDSHAKE_FAILURE).',
  'The TLS handshake failed (ERR_SSL_TLSV1_ALERT_PROTOCOL_VERSION).',
  '<h1>Not found</h1>',
])('leaves %s unchanged', (text) => expect(maskReceiverText(text)).toBe(text));

test('masks a token that a receiver echoes verbatim, percent-encoded or JSON-escaped', () =>
  expectProperty(
    fc.property(fc.stringMatching(/^[a-z]\d[\w-]{14,40}$/), (token) => {
      const url = `https://h/hooks/${token}?key=${token}`;
      for (const echo of [url, encodeURIComponent(url), url.replaceAll('/', '\\/'), token])
        expect(maskReceiverText(`{"message":"No route for ${echo}"}`)).not.toContain(token);
    }),
  ));
