import type { ComponentChildren, VNode } from 'preact';
import { handleBackLinkClick } from '../state/view-state.js';
import { Icon } from './icon.js';

interface PageHeaderProps {
  title: string;
  badge?: VNode;
  lead?: ComponentChildren;
  back?: { href: string; label: string };
  /** The page's actions. */
  children?: ComponentChildren;
}

export function PageHeader({ title, badge, lead, back, children }: PageHeaderProps): VNode {
  return (
    <div class="page-header">
      <div class="page-title">
        {back && (
          <a class="back" href={back.href} onClick={handleBackLinkClick}>
            <Icon name="back" />
            {back.label}
          </a>
        )}
        <div class="row">
          <h1>{title}</h1>
          {badge}
        </div>
        {lead && <p class="muted">{lead}</p>}
      </div>
      {children && <div class="actions">{children}</div>}
    </div>
  );
}

interface CardProps {
  title?: string;
  aside?: ComponentChildren;
  /** Removes the body's padding, so that a table extends to the card's edges. */
  flush?: boolean;
  children: ComponentChildren;
}

export function Card({ title, aside, flush, children }: CardProps): VNode {
  return (
    <section class="card">
      {title && (
        <div class="card-header">
          <h2>{title}</h2>
          {aside}
        </div>
      )}
      <div class={flush ? undefined : 'card-body'}>{children}</div>
    </section>
  );
}

/** Renders `items` as names and values, omitting entries with a falsy value. */
export function DescriptionList({ items }: { items: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="description-list">
      {Object.entries(items).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
