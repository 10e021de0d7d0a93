import { signal } from '@preact/signals';

const TOAST_DURATIONS_MS = { success: 5000, problem: 15_000 };

type ToastKind = keyof typeof TOAST_DURATIONS_MS;

export interface NewSecret {
  secret: string;
  pullToken?: string | undefined;
  /** When the previous secret expires, or `null` if there is no rotation overlap. */
  overlapEndsAt: string | null;
}

/** The secret that the secret dialog shows. It is held only in memory, until the dialog closes. */
export const newSecret = signal<NewSecret | undefined>(undefined);

export const toast = signal<{ message: string; kind: ToastKind } | undefined>(undefined);

let toastTimer: ReturnType<typeof setTimeout> | undefined;

export function showToast(message: string, kind: ToastKind = 'success'): void {
  toast.value = { message, kind };
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.value = undefined), TOAST_DURATIONS_MS[kind]);
}
