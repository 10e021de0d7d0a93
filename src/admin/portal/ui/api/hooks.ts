import { useEffect, useRef, useState } from 'preact/hooks';
import type { InputError } from '../utils/input.js';
import { get, lastMutationAt, revision } from './client.js';
import type { ApiError } from './errors.js';

export const POLL_INTERVAL_MS = 10_000;
/** The poll interval for `POLL_INTERVAL_MS` after a mutation, whose effects, such as a replay's result, follow shortly. */
const FAST_POLL_INTERVAL_MS = 1500;
/** A key that is pressed twice within this time runs its action once. */
const MIN_ACTION_INTERVAL_MS = 400;

export interface Query<Data> {
  /** The last successful result. A failed refetch does not clear it. */
  data: Data | undefined;
  error: ApiError | undefined;
}

/** Returns the delay in milliseconds before the next refetch, given the last successful result. `undefined` stops polling. */
type GetPollDelay<Data> = (data: Data | undefined) => number | undefined;

/** Calls `fetchData` when `key`, `refetchKey` or `revision` changes, and polls while the tab is visible. A new `key` also clears the data. */
export function useQuery<Data>(
  key: unknown,
  fetchData: () => Promise<Data>,
  getPollDelay?: GetPollDelay<Data>,
  refetchKey?: unknown,
): Query<Data> {
  const [state, setState] = useState<Query<Data> & { key: unknown }>();
  useEffect(() => {
    const abortController = new AbortController();
    let timer: ReturnType<typeof setTimeout> | undefined;
    let data = state?.key === key ? state?.data : undefined;

    async function refetch(): Promise<void> {
      let error: ApiError | undefined;
      try {
        data = await fetchData();
      } catch (thrown) {
        error = thrown as ApiError;
      }
      if (abortController.signal.aborted) return;
      setState({ key, data, error });
      const delayMs = getPollDelay?.(data);
      if (delayMs === undefined) return;
      const isRecentlyMutated = Date.now() - lastMutationAt.peek() < POLL_INTERVAL_MS;
      timer = setTimeout(
        refetchWhenVisible,
        Math.min(delayMs, isRecentlyMutated ? FAST_POLL_INTERVAL_MS : Infinity),
      );
    }

    function refetchWhenVisible(): void {
      if (!document.hidden) void refetch();
      else
        document.addEventListener('visibilitychange', refetchWhenVisible, {
          once: true,
          signal: abortController.signal,
        });
    }

    void refetch();
    return () => {
      abortController.abort();
      clearTimeout(timer);
    };
  }, [key, refetchKey, revision.value]);
  return state && state.key === key ? state : { data: undefined, error: undefined };
}

export function useGet<Data>(path: string, getPollDelay?: GetPollDelay<Data>): Query<Data> {
  return useQuery(path, () => get<Data>(path), getPollDelay);
}

export interface Action {
  busy: boolean;
  error: InputError | undefined;
  /** Runs `task`. Ignored while an earlier task is in progress, and for `minIntervalMs` after a successful one started. */
  run: (task: () => Promise<unknown>) => void;
}

export function useAction(minIntervalMs = MIN_ACTION_INTERVAL_MS): Action {
  const nextRunAt = useRef(0);
  const [state, setState] = useState<Omit<Action, 'run'>>({ busy: false, error: undefined });

  async function run(task: () => Promise<unknown>): Promise<void> {
    const startedAt = performance.now();
    if (startedAt < nextRunAt.current) return;
    nextRunAt.current = Infinity;
    setState({ busy: true, error: undefined });
    const error = await task().then(
      () => undefined,
      (thrown: InputError) => thrown,
    );
    nextRunAt.current = error ? 0 : startedAt + minIntervalMs;
    setState({ busy: false, error });
  }

  return { ...state, run: (task) => void run(task) };
}
