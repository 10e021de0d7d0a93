import type { ComponentChildren, VNode } from 'preact';
import { useRef } from 'preact/hooks';
import { useFormats } from '../../api/formats.js';
import type { Endpoint, Format } from '../../api/types.js';
import { CopyButton } from '../../components/button.js';
import { Code } from '../../components/code.js';
import { CopyableValue } from '../../components/copyable-value.js';
import { Card } from '../../components/layout.js';
import { QueryResult } from '../../components/states.js';
import { buildVerificationSample } from '../../utils/verification-samples.js';

/** Explains how to verify the signatures of the endpoint's own format. */
export function VerificationCard({ endpoint }: { endpoint: Endpoint }): VNode {
  return (
    <Card title="Verifying requests">
      <QueryResult query={useFormats()}>
        {(formats) => {
          const signatures = formats.find(({ name }) => name === endpoint.format)?.signatures ?? [];
          return (
            <>
              <p class="muted">
                {signatures.length === 0
                  ? 'This format has no signature. Authenticate its requests with a custom header.'
                  : 'Check the raw body, before you parse it.'}
                {signatures.length > 1 && ' Any one of these signatures is enough.'}
              </p>
              {signatures.map((signature, index) => (
                <SignatureInstructions key={index} signature={signature} publicKey={endpoint.publicKey} />
              ))}
            </>
          );
        }}
      </QueryResult>
    </Card>
  );
}

interface SignatureInstructionsProps {
  signature: Format['signatures'][number];
  publicKey: string | null;
}

function SignatureInstructions({ signature, publicKey }: SignatureInstructionsProps): VNode {
  const { scheme, header, description } = signature;
  const element = useRef<HTMLPreElement>(null);
  const sample = buildVerificationSample(signature);
  return (
    <div class="stack tight">
      <p>
        {header && (
          <>
            <code>{header}</code>:{' '}
          </>
        )}
        {renderInlineCode(description)}
        {scheme === 'custom' && ' The sender’s documentation says how to verify it.'}
      </p>
      {scheme === 'ed25519' && publicKey && <CopyableValue value={publicKey} copyLabel="Copy public key" />}
      {sample && (
        <details>
          <summary>Sample code for Node.js ({scheme})</summary>
          <div class="stack tight">
            <Code label={`Sample code for ${scheme}`} elementRef={element} json>
              {sample}
            </Code>
            <CopyButton label="Copy code" text={sample} getSource={() => element.current!} />
          </div>
        </details>
      )}
    </div>
  );
}

/** Renders the Markdown backticks of `text`. `split` returns the quoted parts at odd indexes. */
function renderInlineCode(text: string): ComponentChildren {
  return text.split('`').map((part, index) => (index % 2 === 0 ? part : <code key={index}>{part}</code>));
}
