import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { changeEndpoint } from '../../api/endpoints.js';
import type { Endpoint, EndpointWithSecret } from '../../api/types.js';
import { Button } from '../../components/button.js';
import { ConfirmDialog } from '../../components/dialog.js';
import { Choice } from '../../components/fields.js';
import { Card } from '../../components/layout.js';
import { Banner } from '../../components/states.js';
import { Time } from '../../components/values.js';
import { formatDateTime } from '../../utils/format.js';
import { generateSecret } from '../../utils/random.js';
import { showToast, newSecret } from '../../state/notifications.js';

export function SecretCard({ endpoint, editable }: { endpoint: Endpoint; editable: boolean }): VNode {
  const [openDialog, setOpenDialog] = useState<'rotate' | 'finish'>();
  const closeDialog = (): void => setOpenDialog(undefined);

  async function finishRotation(): Promise<void> {
    await changeEndpoint(endpoint.id, 'finish-rotation');
    showToast('Rotation finished');
  }

  return (
    <Card title="Signing secret">
      {endpoint.overlapEndsAt ? (
        <Banner tone="warn" title="Rotation in progress">
          The old secret stays in use until <Time at={endpoint.overlapEndsAt} exact />.
        </Banner>
      ) : (
        <p class="muted">It cannot be shown again. If it is lost or has leaked, rotate it.</p>
      )}
      {editable && (
        <div class="row">
          <Button icon="key" onClick={() => setOpenDialog('rotate')}>
            Rotate secret
          </Button>
          {endpoint.overlapEndsAt && <Button onClick={() => setOpenDialog('finish')}>Finish rotation</Button>}
        </div>
      )}
      {openDialog === 'rotate' && <ConfirmRotation endpoint={endpoint} onClose={closeDialog} />}
      {openDialog === 'finish' && (
        <ConfirmDialog
          title="Finish the rotation?"
          confirmLabel="Finish now"
          onConfirm={finishRotation}
          onClose={closeDialog}
        >
          <p class="muted">
            From now on requests are signed with the new secret alone. Make sure that your endpoint has it.
          </p>
        </ConfirmDialog>
      )}
    </Card>
  );
}

function ConfirmRotation({ endpoint, onClose }: { endpoint: Endpoint; onClose: () => void }): VNode {
  // Both are fixed when the dialog opens, so that a retry after a lost response repeats the same rotation.
  const [{ overlapEndsAt }] = useState(endpoint);
  const [secret] = useState(generateSecret);
  const [isImmediate, setIsImmediate] = useState(false);

  async function rotateSecret(): Promise<void> {
    // Repeating a secret would not return the pull token, so the server generates a pull endpoint's secret.
    const body = {
      secret: endpoint.mode === 'pull' ? undefined : secret,
      overlapMs: isImmediate ? 0 : undefined,
    };
    const rotated = await changeEndpoint<EndpointWithSecret>(endpoint.id, 'rotate-secret', body);
    onClose();
    newSecret.value = rotated;
  }

  return (
    <ConfirmDialog
      title="Rotate the signing secret?"
      confirmLabel="Rotate"
      danger={isImmediate}
      onConfirm={rotateSecret}
      onClose={onClose}
    >
      {overlapEndsAt && (
        <p class="muted">
          A rotation is in progress. Rotating again replaces its new secret immediately. If your endpoint
          already uses only that secret, finish the rotation first.
        </p>
      )}
      {endpoint.mode === 'pull' && (
        <p class="muted">The pull token is replaced too. The old token stops working immediately.</p>
      )}
      {endpoint.publicKey && (
        <p class="muted">The public key changes too. The old key is valid for as long as the old secret.</p>
      )}
      <fieldset class="stack tight">
        <legend>What should happen to the old secret?</legend>
        <Choice
          group="overlap"
          label={overlapEndsAt ? `Keep it until ${formatDateTime(overlapEndsAt)}` : 'Keep it for 24 hours'}
          hint="Have your endpoint accept both secrets until then. A header that holds only one signature keeps using the old secret, so an endpoint that has only the new one would reject requests."
          checked={!isImmediate}
          onChange={() => setIsImmediate(false)}
        />
        <Choice
          group="overlap"
          label="End it now"
          hint="For a secret that has leaked. Your endpoint will reject requests until it has the new one."
          checked={isImmediate}
          onChange={() => setIsImmediate(true)}
        />
      </fieldset>
    </ConfirmDialog>
  );
}
