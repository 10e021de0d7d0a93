import {
  applySamples,
  EMPTY_WINDOW,
  FAILURES_TO_OPEN_INCIDENT,
  WINDOW_SIZE,
  type AttemptWindow,
  type HealthSample,
  type IncidentChange,
} from './endpoint-health.js';

/**
 * Processes write their samples in batches, so a sample can arrive after a later one from another process. A sample
 * is therefore provisional for this long. It counts for health at once, but raises an alert only when it is final.
 */
export const REORDER_WINDOW_MS = 1000;
/** Bounds the size of a stored log. Above it, the oldest samples become final early. */
const MAX_PROVISIONAL_SAMPLES = 2 * WINDOW_SIZE;

/** The attempts of one endpoint, merged from all processes. */
export interface HealthLog {
  /** The summary of the final samples. */
  readonly window: AttemptWindow;
  /** Oldest first. */
  readonly provisionalSamples: readonly HealthSample[];
}

export const EMPTY_LOG: HealthLog = { window: EMPTY_WINDOW, provisionalSamples: [] };

export interface MergeResult {
  readonly log: HealthLog;
  /** The incident changes that have become final. */
  readonly changes: IncidentChange[];
  /** The summary of all samples, including the provisional ones. */
  readonly currentWindow: AttemptWindow;
  /** When the next provisional incident change becomes final, or `null` if there is none. */
  readonly finalizeAt: number | null;
}

/** Inserts `samples` into `log` in time order, and finalizes those that are older than `REORDER_WINDOW_MS` at `now`. */
export function mergeSamples(log: HealthLog, samples: readonly HealthSample[], now: number): MergeResult {
  const allSamples = [...log.provisionalSamples, ...samples].sort((a, b) => a.recordedAt - b.recordedAt);
  const finalCount = Math.max(
    allSamples.findLastIndex(({ recordedAt }) => recordedAt + REORDER_WINDOW_MS <= now) + 1,
    allSamples.length - MAX_PROVISIONAL_SAMPLES,
  );
  const { window, changes } = applySamples(log.window, allSamples.slice(0, finalCount));
  const provisionalSamples = allSamples.slice(finalCount);
  const current = applySamples(window, provisionalSamples);
  const [nextChange] = current.changes;
  return {
    log: { window, provisionalSamples },
    changes,
    currentWindow: current.window,
    finalizeAt: nextChange ? nextChange.sample.recordedAt + REORDER_WINDOW_MS : null,
  };
}

/**
 * Collects one endpoint's samples between two writes. Of a long run of equal outcomes it keeps the first, which can
 * change an incident, and the last `WINDOW_SIZE`, which decide the health.
 */
export class SampleBuffer {
  samples: HealthSample[] = [];
  hasFailure = false;
  private runLength = 0;

  add(sample: HealthSample): void {
    const hasFailed = sample.error !== null;
    const previous = this.samples.at(-1);
    this.runLength = previous && (previous.error !== null) === hasFailed ? this.runLength + 1 : 1;
    this.hasFailure ||= hasFailed;
    if (this.runLength > FAILURES_TO_OPEN_INCIDENT + WINDOW_SIZE) this.samples.splice(-WINDOW_SIZE, 1);
    this.samples.push(sample);
  }

  /** Removes the samples recorded before `time`. The buffer must contain no failure. */
  discardSuccessesBefore(time: number): void {
    this.samples = this.samples.filter(({ recordedAt }) => recordedAt >= time);
    this.runLength = this.samples.length;
  }
}
