// Restores a view's scroll position, focus and local filters when the user returns to it.
import { useState } from 'preact/hooks';

interface Position {
  scrollY: number;
  /** The `href` attribute of the link that had the focus. */
  focusedHref: string | null | undefined;
}

/** Keyed by URL fragment. */
const positions = new Map<string, Position>();
const retainedValues = new Map<string, unknown>();
let frameId = 0;
let isBackLinkClicked = false;

/** Makes the next navigation restore its view's position, as the browser's Back button does. */
export function handleBackLinkClick(): void {
  isBackLinkClicked = true;
}

/** Saves the position of the view at `oldHash`, which is still rendered, and positions the new view once it has loaded. */
export function updatePosition(oldHash: string, isHistoryTraversal: boolean): void {
  positions.set(oldHash, { scrollY, focusedHref: document.activeElement?.getAttribute('href') });
  const position = isHistoryTraversal || isBackLinkClicked ? positions.get(location.hash) : undefined;
  isBackLinkClicked = false;
  cancelAnimationFrame(frameId);
  if (position) restoreWhenLoaded(position);
  // The search form stays mounted across searches, and keeps its focus.
  else if (!document.activeElement?.closest('[role=search]'))
    restorePosition({ scrollY: 0, focusedHref: null });
}

function restoreWhenLoaded(position: Position): void {
  frameId = requestAnimationFrame(() =>
    document.querySelector('.skeleton') ? restoreWhenLoaded(position) : restorePosition(position),
  );
}

function restorePosition({ scrollY, focusedHref }: Position): void {
  const main = document.querySelector('main');
  const link = focusedHref ? main?.querySelector<HTMLElement>(`[href="${CSS.escape(focusedHref)}"]`) : null;
  (link ?? main)?.focus({ preventScroll: true });
  scrollTo(0, scrollY);
}

/** Like `useState`, but the value outlives the component, until the page is reloaded. */
export function useRetainedState<Value>(key: string, initialValue: Value): [Value, (value: Value) => void] {
  const [value, setValue] = useState((retainedValues.get(key) as Value | undefined) ?? initialValue);
  retainedValues.set(key, value);
  return [value, setValue];
}
