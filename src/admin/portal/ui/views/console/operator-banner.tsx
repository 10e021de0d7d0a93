import type { VNode } from 'preact';
import { Button } from '../../components/button.js';
import { Banner } from '../../components/states.js';
import { getConsoleHref } from '../../state/operator.js';
import { hrefs } from '../../state/route.js';

/** Shown on each view of a tenant's portal that an operator has opened. */
export function OperatorBanner({ tenantId, actor }: { tenantId: string; actor: string | undefined }): VNode {
  return (
    <Banner
      tone="info"
      title={`You are in the portal of ${tenantId}`}
      action={
        <Button icon="back" href={getConsoleHref(hrefs.overview)}>
          All tenants
        </Button>
      }
    >
      Your changes are recorded {actor ? `as ${actor}` : 'as an operator’s'} in its{' '}
      <a href={getConsoleHref(hrefs.auditLog({ tenantId }))}>audit log</a>.
    </Banner>
  );
}
