import type { VNode } from 'preact';
import { Code } from '../../components/code.js';
import { Card } from '../../components/layout.js';
import { portalPath } from '../../state/link.js';

export function PullInstructionsCard(): VNode {
  const adminUrl = location.origin + portalPath.replace(/\/portal$/i, '');
  const buildRequest = (route: string, body: string): string =>
    `curl ${adminUrl}/pull/${route} \\\n  -H "Authorization: Bearer $WEBHOOK_PULL_TOKEN" \\\n  --json '${body}'`;
  return (
    <Card title="Receiving deliveries">
      <p class="muted">
        Put the pull token in WEBHOOK_PULL_TOKEN. This request waits up to 20 seconds for deliveries:
      </p>
      <Code label="Request to receive" json>
        {buildRequest('receive', '{"waitMs":20000}')}
      </Code>
      <p class="muted">Acknowledge each one within 30 seconds. Otherwise its attempt counts as failed.</p>
      <Code label="Request to acknowledge" json>
        {buildRequest('acknowledge', '{"deliveryIds":["DELIVERY_ID"]}')}
      </Code>
      <p class="muted">This command does both, and forwards each delivery to a server on your own machine:</p>
      <Code label="The listen command" json>
        {`npx nestjs-tenant-webhooks listen --url ${adminUrl} \\\n  --forward-to http://localhost:3000/webhooks`}
      </Code>
    </Card>
  );
}
