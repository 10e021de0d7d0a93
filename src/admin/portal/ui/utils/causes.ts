import type { DeadReason, Endpoint } from '../api/types.js';

/** A description, for the endpoint's owner, of why deliveries were dead-lettered. */
export interface Cause {
  title: string;
  advice: string;
}

const STATUS_NAMES: Record<number, string> = {
  200: 'OK',
  201: 'Created',
  202: 'Accepted',
  204: 'No Content',
  301: 'Moved Permanently',
  302: 'Found',
  307: 'Temporary Redirect',
  308: 'Permanent Redirect',
  400: 'Bad Request',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'Not Found',
  405: 'Method Not Allowed',
  408: 'Request Timeout',
  409: 'Conflict',
  410: 'Gone',
  413: 'Content Too Large',
  415: 'Unsupported Media Type',
  422: 'Unprocessable Content',
  429: 'Too Many Requests',
  500: 'Internal Server Error',
  502: 'Bad Gateway',
  503: 'Service Unavailable',
  504: 'Gateway Timeout',
};

const ADVICE_BY_STATUS: Record<number, string> = {
  401: 'It did not accept the request’s credentials. Check that it has the current signing secret and any header that it needs.',
  403: 'It rejected the request. Check its signing secret, its firewall and any CSRF protection on the route.',
  404: 'It did not find what was requested. Check the URL, and that the route is deployed.',
  405: 'It does not take POST requests at that path. Check the URL and the route.',
  410: 'It says that the URL is permanently gone. Point the endpoint at a new one.',
  413: 'The payload is larger than it allows. Raise its limit on request bodies.',
  415: 'It does not accept the request’s content type. Check the route’s body parser.',
  429: 'It asked for fewer requests. Set a rate limit on the endpoint.',
};

export function formatStatus(status: number): string {
  return `${status} ${STATUS_NAMES[status] ?? ''}`.trim();
}

function getStatusAdvice(status: number | null): string {
  if (status === null)
    return 'The request timed out or could not be made. Check that it is online, that its name and certificate are valid, and that it responds in time.';
  if (status < 400) return 'Redirects are not followed. Change the endpoint to the final URL.';
  return (
    ADVICE_BY_STATUS[status] ??
    (status < 500
      ? 'It rejected the request. Its response may say why.'
      : 'It, or a proxy in front of it, had an error. Its logs or its response may say why.')
  );
}

/** `lastError` is the error of one delivery, which tells a timeout from a failed connection. A group has none. */
export function describeCause(
  reason: DeadReason | null,
  status: number | null,
  lastError?: string | null,
  mode?: Endpoint['mode'],
): Cause {
  if (reason === 'egress_refused') {
    return {
      title: 'Your endpoint’s address is not allowed',
      advice: 'The request was not sent. Use an HTTPS URL whose name resolves to a public address.',
    };
  }
  if (reason === 'format_error')
    return {
      title: 'The sender could not build the request',
      advice: 'Your endpoint is not the cause. Contact the sender, and replay once it is fixed.',
    };
  if (reason === 'expired')
    return {
      title: 'Expired before it could be delivered',
      advice:
        'It waited longer than the sender allows. Check whether the endpoint is paused, rate-limited or failing.',
    };
  if (mode === 'pull')
    return {
      title: 'Not acknowledged in time',
      advice:
        'Your program fetched it, but the lease expired. Acknowledge sooner, or request a longer lease.',
    };
  if (lastError?.startsWith('The OAuth2 token request failed'))
    return {
      title: 'No OAuth2 access token',
      advice: 'The request was not sent. Check the token endpoint, the client ID and the client secret.',
    };
  if (status === null && lastError?.startsWith('Timed out'))
    return {
      title: 'The request timed out',
      advice: 'Your endpoint may still have received it. Have it respond first and do slow work afterwards.',
    };
  if (status === null) return { title: 'No response from your endpoint', advice: getStatusAdvice(status) };
  return { title: `Your endpoint returned ${formatStatus(status)}`, advice: getStatusAdvice(status) };
}
