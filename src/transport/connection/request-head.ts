import { validateHeaderName, validateHeaderValue } from 'node:http';
import type { Destination } from '../destination.js';

/** Serializes the request line and headers of a POST. Throws if a header name or value is invalid. */
export function serializeRequestHead(
  { path, authority }: Destination,
  headers: Readonly<Record<string, string>>,
  contentLength: number,
): string {
  let head = `POST ${path} HTTP/1.1\r\nhost: ${authority}\r\nconnection: keep-alive\r\n`;
  for (const [name, value] of Object.entries(headers)) {
    validateHeaderName(name);
    validateHeaderValue(name, value);
    head += `${name}: ${value}\r\n`;
  }
  return `${head}content-length: ${contentLength}\r\n\r\n`;
}
