import type { VNode } from 'preact';
import { useEffect } from 'preact/hooks';
import type { Page } from '../api/types.js';
import { Button } from './button.js';

export const PAGE_SIZE = 25;
const CHRONOLOGICAL_LABELS = { first: 'Newest', previous: 'Newer', next: 'Older' };

/** A route's `cursor` parameter holds the cursors of all pages up to the current one, joined by this character. */
const SEPARATOR = '.';

/** Returns the API's paging parameters for a route's `cursor` parameter. */
export function getPageParams(cursors: string | undefined): { cursor: string | undefined; limit: number } {
  return { cursor: cursors?.split(SEPARATOR).at(-1), limit: PAGE_SIZE };
}

interface PagerProps {
  /** The route's `cursor` parameter. */
  cursors: string | undefined;
  page: Page<unknown>;
  getPageHref: (cursors?: string) => string;
  /** Default: the labels of a list that is sorted newest first. */
  labels?: Record<'first' | 'previous' | 'next', string>;
}

/** Links to the adjacent pages. If a page has become empty, it navigates to the previous one. */
export function Pager({
  cursors,
  page: { items, nextCursor },
  getPageHref,
  labels = CHRONOLOGICAL_LABELS,
}: PagerProps): VNode | null {
  const cursorList = cursors ? cursors.split(SEPARATOR) : [];
  const previousHref = getPageHref(cursorList.slice(0, -1).join(SEPARATOR));
  const isPastLastPage = cursorList.length > 0 && items.length === 0;
  useEffect(() => {
    if (isPastLastPage) location.replace(previousHref);
  }, [isPastLastPage, previousHref]);
  return cursors || nextCursor ? (
    <nav class="card-footer" aria-label="Pages">
      {cursorList.length > 1 && <Button href={getPageHref()}>{labels.first}</Button>}
      {cursors && <Button href={previousHref}>{labels.previous}</Button>}
      {nextCursor && (
        <Button href={getPageHref([...cursorList, nextCursor].join(SEPARATOR))}>{labels.next}</Button>
      )}
    </nav>
  ) : null;
}
