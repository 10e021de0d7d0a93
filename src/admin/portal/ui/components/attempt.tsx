import type { VNode } from 'preact';
import { RESPONSE_SNIPPET_BYTES } from '../../../../model/delivery/transport-result.js';
import type { Attempt } from '../api/types.js';
import { formatStatus } from '../utils/causes.js';
import { formatDuration } from '../utils/format.js';
import { Code } from './code.js';
import { Badge, Time } from './values.js';

/** Shows one attempt's status, duration and response body. */
export function AttemptResult({ attempt }: { attempt: Attempt }): VNode {
  const { httpStatus, error, responseBody } = attempt;
  // For a status of 400 or above, the error text only duplicates the badge.
  const shouldShowError = httpStatus === null || httpStatus < 400;
  return (
    <div class="stack tight">
      <div class="row">
        <Badge
          tone={error === null ? 'good' : 'bad'}
          label={
            httpStatus !== null ? formatStatus(httpStatus) : error === null ? 'Acknowledged' : 'No response'
          }
        />
        <span class="muted">
          {formatDuration(attempt.durationMs)} · <Time at={attempt.startedAt} exact />
        </span>
      </div>
      {error !== null && shouldShowError && <p>{error}</p>}
      {responseBody && <Code label="Response">{responseBody}</Code>}
      {responseBody && isAtSizeLimit(responseBody) && (
        <p class="hint">Truncated: only the first 2 KiB of a response are kept.</p>
      )}
      {responseBody === '' && <p class="hint">The response had no body.</p>}
    </div>
  );
}

/** Truncation drops a partial UTF-8 character, so a truncated response can be up to three bytes under the limit. */
function isAtSizeLimit(responseBody: string): boolean {
  return new TextEncoder().encode(responseBody).length >= RESPONSE_SNIPPET_BYTES - 3;
}
