import type { VNode } from 'preact';
import type { TestAttempt } from '../../api/types.js';
import { AttemptResult } from '../../components/attempt.js';
import { Button } from '../../components/button.js';
import { Dialog } from '../../components/dialog.js';
import { describeCause } from '../../utils/causes.js';

export function TestResult({ attempt, onClose }: { attempt: TestAttempt; onClose: () => void }): VNode {
  return (
    <Dialog
      title={attempt.succeeded ? 'The test was delivered' : 'The test failed'}
      onClose={onClose}
      actions={<Button onClick={onClose}>Close</Button>}
    >
      <p class="muted">
        {attempt.succeeded
          ? 'Your endpoint accepted a signed webhook.test event.'
          : `${describeCause(null, attempt.httpStatus, attempt.error).advice} A test is not retried.`}
      </p>
      <AttemptResult attempt={attempt} />
    </Dialog>
  );
}
