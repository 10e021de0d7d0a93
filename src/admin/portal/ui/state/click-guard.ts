/** The default double-click interval of the common operating systems. */
const DOUBLE_CLICK_MS = 500;
const GUARD_CLASS = 'click-guard';

let timer: ReturnType<typeof setTimeout> | undefined;

/**
 * Disables pointer events on the page for `DOUBLE_CLICK_MS`. The first click of a double click can open or close a
 * dialog or remove a row, and the second would then activate whichever control has moved under the pointer.
 */
export function startClickGuard(): void {
  const { classList } = document.documentElement;
  classList.add(GUARD_CLASS);
  clearTimeout(timer);
  timer = setTimeout(() => classList.remove(GUARD_CLASS), DOUBLE_CLICK_MS);
}

/** Prevents an ignored click from moving the focus or selecting text. */
export function handleGuardedMouseDown(event: MouseEvent): void {
  if (document.documentElement.classList.contains(GUARD_CLASS)) event.preventDefault();
}
