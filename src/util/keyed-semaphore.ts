import pLimit, { type LimitFunction } from 'p-limit';

/** Limits concurrent calls. One key never uses every slot, so a burst for one key cannot block the calls of another. */
export class KeyedSemaphore {
  private readonly limitTotal: LimitFunction;
  private readonly entriesByKey = new Map<unknown, { limit: LimitFunction; callCount: number }>();

  constructor(private readonly concurrency: number) {
    this.limitTotal = pLimit(concurrency);
  }

  async run<Result>(key: unknown, call: () => Promise<Result>): Promise<Result> {
    const entry = this.entriesByKey.getOrInsertComputed(key, () => ({
      limit: pLimit(this.concurrency - 1),
      callCount: 0,
    }));
    entry.callCount += 1;
    try {
      return await entry.limit(() => this.limitTotal(call));
    } finally {
      if (--entry.callCount === 0) this.entriesByKey.delete(key);
    }
  }
}
