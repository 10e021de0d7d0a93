import type { VNode } from 'preact';
import { Banner } from '../../components/states.js';
import { Time } from '../../components/values.js';
import { HOUR_MS } from '../../utils/format.js';

const WARNING_PERIOD_MS = 30 * 24 * HOUR_MS;

/** Renders nothing while the client certificate is valid for more than 30 days. */
export function CertificateBanner({ expiresAt }: { expiresAt: string }): VNode | null {
  const remainingMs = Date.parse(expiresAt) - Date.now();
  if (remainingMs > WARNING_PERIOD_MS) return null;
  const isExpired = remainingMs <= 0;
  return (
    <Banner
      tone={isExpired ? 'bad' : 'warn'}
      title={`Its client certificate ${isExpired ? 'has expired' : 'expires soon'}`}
    >
      Attempts fail from <Time at={expiresAt} exact /> until the endpoint is edited to have a new certificate.
    </Banner>
  );
}
