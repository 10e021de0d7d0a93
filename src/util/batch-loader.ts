import { CoalescingTask } from './coalescing-task.js';

/** Loads values by key with one call at a time. The keys that are requested during a call form the next call. */
export class BatchLoader<Key, Value> {
  private readonly loadTask = new CoalescingTask(() => this.loadNextBatch());
  private nextBatch: (PromiseWithResolvers<Map<Key, Value>> & { keys: Set<Key> }) | undefined;

  constructor(private readonly loadValues: (keys: Key[]) => Promise<Map<Key, Value>>) {}

  async load(key: Key): Promise<Value | undefined> {
    this.nextBatch ??= { ...Promise.withResolvers(), keys: new Set() };
    this.nextBatch.keys.add(key);
    this.loadTask.schedule();
    return (await this.nextBatch.promise).get(key);
  }

  private async loadNextBatch(): Promise<void> {
    const { keys, resolve, reject } = this.nextBatch!;
    this.nextBatch = undefined;
    await this.loadValues([...keys]).then(resolve, reject);
  }
}
