import type { VNode } from 'preact';
import { formatDateTime } from '../utils/format.js';
import { newSecret } from '../state/notifications.js';
import { Button } from './button.js';
import { CopyableValue } from './copyable-value.js';
import { Dialog } from './dialog.js';
import { Banner } from './states.js';

export function SecretDialog(): VNode | null {
  if (!newSecret.value) return null;
  const { secret, pullToken, overlapEndsAt } = newSecret.value;
  const close = (): void => void (newSecret.value = undefined);
  return (
    <Dialog
      title={pullToken ? 'Copy your signing secret and pull token' : 'Copy your signing secret'}
      onClose={undefined}
      actions={
        <Button kind="primary" onClick={close}>
          I have saved it
        </Button>
      }
    >
      <p class="muted">
        Your endpoint uses it to check that a request is genuine.
        {overlapEndsAt &&
          ` Have it accept both this secret and the old one until ${formatDateTime(overlapEndsAt)}.`}
      </p>
      <CopyableValue value={secret} copyLabel="Copy" />
      {pullToken && (
        <>
          <p class="muted">
            Your program sends this token to fetch deliveries. Any earlier token has stopped working.
          </p>
          <CopyableValue value={pullToken} copyLabel="Copy token" />
        </>
      )}
      <Banner tone="warn">
        {pullToken
          ? 'They are shown only this once. If you lose one'
          : 'It is shown only this once. If you lose it'}
        , rotate the secret.
      </Banner>
    </Dialog>
  );
}
