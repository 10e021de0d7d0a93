import type { Endpoint } from '../api/types.js';

const MAX_NAME_LENGTH = 80;

/** Returns the endpoint's display name: its description, or else its hostname and path, or else its id. */
export function getEndpointName(endpoint: Endpoint): string {
  const name =
    endpoint.description?.trim() || endpoint.url.replace(/^https?:\/\/|\/?(?:[?#].*)?$/g, '') || endpoint.id;
  return name.length > MAX_NAME_LENGTH ? `${name.slice(0, MAX_NAME_LENGTH).toWellFormed()}…` : name;
}

export function getEndpointAddress({ mode, url }: Endpoint): string {
  return mode === 'pull' ? 'Fetched by your own program' : url;
}
