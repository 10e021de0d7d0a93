import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useLayoutEffect, useRef } from 'preact/hooks';
import { ApiError } from '../api/errors.js';
import { useAction } from '../api/hooks.js';
import { Button } from './button.js';
import { ErrorAlert } from './states.js';

interface DialogProps {
  title: string;
  /** Called on Escape. If it is `undefined`, only the dialog's actions can close it. */
  onClose: (() => void) | undefined;
  actions: ComponentChildren;
  children: ComponentChildren;
}

/** A modal dialog that is open while it is mounted. The browser traps the focus and restores it on close. */
export function Dialog({ title, onClose, actions, children }: DialogProps): VNode {
  const element = useRef<HTMLDialogElement>(null);
  const titleId = useId();
  // Opens in an effect and closes in a layout effect, so that a dialog restores the focus before the next one opens.
  useEffect(() => element.current?.showModal(), []);
  useLayoutEffect(() => {
    const dialog = element.current!;
    return () => dialog.close();
  }, []);
  return (
    <dialog
      ref={element}
      aria-labelledby={titleId}
      closedby={onClose ? 'closerequest' : 'none'}
      onCancel={(event) => (onClose ? onClose() : event.preventDefault())}
      // A browser without `closedby` closes the dialog on a second Escape, even if `cancel` was prevented.
      onClose={() => element.current?.isConnected && !onClose && element.current.showModal()}
    >
      <div class="dialog-body">
        <h2 id={titleId}>{title}</h2>
        {children}
      </div>
      <div class="dialog-actions">{actions}</div>
    </dialog>
  );
}

interface ConfirmDialogProps extends Omit<DialogProps, 'actions'> {
  onClose: () => void;
  /** The confirm button's text. The button is hidden while this is `undefined`. */
  confirmLabel: string | undefined;
  /** Default: "Cancel". */
  cancelLabel?: string;
  danger?: boolean;
  onConfirm: () => Promise<unknown>;
}

/** A confirmation dialog. It closes when `onConfirm` resolves, and shows the error if it rejects. It cannot be cancelled in between. */
export function ConfirmDialog({
  title,
  confirmLabel,
  cancelLabel = 'Cancel',
  danger,
  onConfirm,
  onClose,
  children,
}: ConfirmDialogProps): VNode {
  const { run, busy, error } = useAction();
  const actions = (
    <>
      <Button disabled={busy} onClick={onClose}>
        {error instanceof ApiError && error.isOutcomeUnknown ? 'Close' : cancelLabel}
      </Button>
      {confirmLabel && (
        <Button
          kind={danger ? 'danger' : 'primary'}
          busy={busy}
          onClick={() => run(() => onConfirm().then(onClose))}
        >
          {confirmLabel}
        </Button>
      )}
    </>
  );
  return (
    <Dialog title={title} onClose={busy ? undefined : onClose} actions={actions}>
      {children}
      <ErrorAlert error={error} />
    </Dialog>
  );
}
