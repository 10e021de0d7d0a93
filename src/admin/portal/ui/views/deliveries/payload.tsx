import type { VNode } from 'preact';
import { useMemo, useRef, useState } from 'preact/hooks';
import { get } from '../../api/client.js';
import { useQuery } from '../../api/hooks.js';
import { CopyButton } from '../../components/button.js';
import { Code, JsonCode } from '../../components/code.js';
import { Choice } from '../../components/fields.js';
import { Card } from '../../components/layout.js';
import { QueryResult } from '../../components/states.js';
import { parseJson } from '../../utils/json.js';

/** The body is a separate request, so that polling the delivery does not download it again. */
export function PayloadCard({ deliveryId }: { deliveryId: string }): VNode {
  const path = `/views/deliveries/${deliveryId}/body`;
  const query = useQuery(path, async () => (await get<{ body: string | null }>(path)).body);
  const element = useRef<HTMLPreElement>(null);
  const [isIndented, setIsIndented] = useState(true);
  const json = useMemo(() => parseJson(query.data ?? ''), [query.data]);
  const copyButton = typeof query.data === 'string' && (
    <CopyButton label="Copy" text={query.data} getSource={() => element.current!} />
  );
  return (
    <Card title="Payload" aside={copyButton}>
      <QueryResult query={query}>
        {(body) =>
          body === null ? (
            <p class="muted">The sender has not built a request body for it.</p>
          ) : (
            <>
              {isIndented && json !== undefined ? (
                <JsonCode label="Payload" value={json} elementRef={element} />
              ) : (
                <Code label="Payload" elementRef={element}>
                  {body}
                </Code>
              )}
              {json !== undefined && (
                <Choice
                  label="Indent for reading"
                  hint="The Copy button always copies the exact bytes that are signed."
                  checked={isIndented}
                  onChange={setIsIndented}
                />
              )}
            </>
          )
        }
      </QueryResult>
    </Card>
  );
}
