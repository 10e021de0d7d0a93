import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { CopyButton } from './button.js';

export function CopyableValue({ value, copyLabel }: { value: string; copyLabel: string }): VNode {
  const element = useRef<HTMLElement>(null);
  return (
    <div class="secret">
      <code ref={element}>{value}</code>
      <CopyButton label={copyLabel} text={value} getSource={() => element.current!} />
    </div>
  );
}
