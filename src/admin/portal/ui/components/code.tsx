import type { ComponentChildren, RefObject, VNode } from 'preact';

// Longer text is not highlighted, because one span per token renders too slowly on a phone.
const MAX_HIGHLIGHT_LENGTH = 50_000;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*":?|-?\d[\d.eE+-]*|true|false|null)/;

interface CodeProps {
  label: string;
  elementRef?: RefObject<HTMLPreElement | null>;
  /** Disables line wrapping, which preserves the indentation. */
  json?: boolean;
  children: ComponentChildren;
}

/** A scrollable code block. It is focusable so that it can be scrolled with the keyboard. */
export function Code({ label, elementRef, json, children }: CodeProps): VNode {
  return (
    <pre class={json ? 'code json' : 'code'} ref={elementRef} tabIndex={0} role="group" aria-label={label}>
      {children}
    </pre>
  );
}

export function JsonCode({ value, ...props }: Omit<CodeProps, 'children'> & { value: unknown }): VNode {
  const text = JSON.stringify(value, null, 2);
  return (
    <Code {...props} json>
      {text.length > MAX_HIGHLIGHT_LENGTH ? text : text.split(JSON_TOKEN).map(highlightToken)}
    </Code>
  );
}

/** `split` with a capture group returns the matched tokens at odd indexes. */
function highlightToken(token: string, index: number): ComponentChildren {
  if (index % 2 === 0) return token;
  return (
    <span class={token.endsWith(':') ? 'key' : token.startsWith('"') ? 'string' : 'literal'}>{token}</span>
  );
}
