import type { VNode } from 'preact';
import type { Session } from '../api/types.js';
import { formatCompact, formatDeadline } from '../utils/format.js';
import { config } from '../state/config.js';
import { Icon } from './icon.js';
import { Badge } from './values.js';

export interface TopBarProps {
  session?: Session;
  /** The tenant's name, or what else the views show. */
  subject?: string;
  tabs?: { name: string; href: string; count?: number }[];
  /** The name of the current tab. */
  tab?: string | undefined;
}

export function TopBar({ session, subject, tabs = [], tab }: TopBarProps): VNode {
  return (
    <header class="top-bar">
      <div class="brand">
        {config.returnUrl && (
          <a
            class="return"
            href={config.returnUrl}
            target="_top"
            aria-label="Back to the application"
            title="Back to the application"
          >
            <Icon name="back" />
          </a>
        )}
        {config.logo ? (
          <img src={config.logo} alt="" />
        ) : (
          <span class="logo">
            <Icon name="endpoint" />
          </span>
        )}
        <span class="clip">{config.title}</span>
      </div>
      {session && (
        <>
          <nav aria-label="Sections">
            {tabs.map(({ name, href, count = 0 }) => (
              <a key={name} href={href} aria-current={name === tab ? 'page' : undefined}>
                {name}
                {count > 0 && <span class="count bad"> {formatCompact(count)}</span>}
              </a>
            ))}
          </nav>
          <div class="session">
            {session.role === 'viewer' && <Badge label="View only" tone="neutral" />}
            {session.role === 'operator' && <Badge label="Operator" tone="info" />}
            <div>
              <b class="clip">{subject}</b>
              <span class="hint">Link expires {formatDeadline(session.expiresAt)}</span>
            </div>
          </div>
        </>
      )}
    </header>
  );
}
