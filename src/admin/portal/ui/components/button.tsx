import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { startClickGuard } from '../state/click-guard.js';
import { Icon, type IconName } from './icon.js';

interface ButtonProps {
  children: ComponentChildren;
  kind?: 'primary' | 'danger' | 'caution';
  icon?: IconName;
  /** If set, renders a link that is styled as a button. */
  href?: string;
  isSubmit?: boolean;
  /** Shows a spinner and sets `aria-disabled`. Unlike `disabled`, it keeps the keyboard focus. */
  busy?: boolean;
  disabled?: boolean;
  /** The accessible name, which distinguishes buttons that have the same text. */
  label?: string;
  onClick?: () => void;
}

export function Button({
  children,
  kind,
  icon,
  href,
  isSubmit,
  busy,
  disabled,
  label,
  onClick,
}: ButtonProps): VNode {
  function handleClick(event: MouseEvent): void {
    // `detail` is 0 if the keyboard activated the button.
    if (event.detail > 0) startClickGuard();
    onClick?.();
  }
  const commonProps = { class: `button ${kind ?? ''}`, 'aria-label': label, onClick: handleClick };
  const content = (
    <>
      {busy ? <span class="spinner" /> : icon && <Icon name={icon} />}
      {children}
    </>
  );
  return href ? (
    <a {...commonProps} href={href}>
      {content}
    </a>
  ) : (
    <button {...commonProps} type={isSubmit ? 'submit' : 'button'} aria-disabled={busy} disabled={disabled}>
      {content}
    </button>
  );
}

const COPY_FEEDBACK_MS = 2000;

interface CopyButtonProps {
  label: string;
  text: string;
  /** Returns the element that shows `text`, which is selected if the Clipboard API is unavailable. */
  getSource: () => HTMLElement;
}

export function CopyButton({ label, text, getSource }: CopyButtonProps): VNode {
  const [outcome, setOutcome] = useState<'Copied' | 'Selected'>();
  useEffect(() => {
    const timer = setTimeout(() => setOutcome(undefined), COPY_FEEDBACK_MS);
    return () => clearTimeout(timer);
  }, [outcome]);

  async function copyText(): Promise<void> {
    try {
      await navigator.clipboard.writeText(text);
      setOutcome('Copied');
    } catch {
      // The Clipboard API is unavailable over plain HTTP and in most frames, where only the copy command works.
      getSelection()?.selectAllChildren(getSource());
      const handleCopy = (event: ClipboardEvent): void => {
        event.clipboardData?.setData('text/plain', text);
        event.preventDefault();
      };
      addEventListener('copy', handleCopy, { once: true });
      setOutcome(document.execCommand('copy') ? 'Copied' : 'Selected');
    }
  }

  return (
    <Button icon={outcome ? 'check' : 'copy'} onClick={() => void copyText()}>
      <span aria-live="polite">{outcome ?? label}</span>
    </Button>
  );
}
