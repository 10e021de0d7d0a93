import type { StoredEvent } from '../event/payload.js';
import { compileFilter } from './compile-filter.js';
import type { Condition } from './conditions.js';
import { Evaluation, type MatchResult } from './evaluation.js';

/** Parsing this many bytes of event data counts as one step. */
const PARSED_BYTES_PER_STEP = 4;
const COMPILE_STEPS_PER_CHARACTER = 4;
/** An estimate of the memory that a compiled filter uses. */
const MEMORY_BYTES_PER_CHARACTER = 64;

const decoder = new TextDecoder();

/** A stored filter. It is compiled at its first use, as part of that evaluation's steps. */
export class CompiledFilter {
  private condition: Condition | undefined;

  constructor(readonly json: string) {}

  get byteSize(): number {
    return this.json.length * MEMORY_BYTES_PER_CHARACTER;
  }

  evaluate(document: object, evaluation: Evaluation): MatchResult {
    if (!this.condition) {
      this.condition = compileFilter(JSON.parse(this.json), 'The stored filter');
      evaluation.remainingSteps -= this.json.length * COMPILE_STEPS_PER_CHARACTER;
    }
    return this.condition(document, evaluation);
  }
}

/** Evaluates any number of filters on one event, a limited number of steps at a time. It parses the data at most once. */
export class FilterMatcher {
  private readonly evaluation = new Evaluation();
  /** Keyed by JSON, so that equal filters are evaluated once and a result stays valid when registrations change. */
  private readonly resultsByJson = new Map<string, boolean>();
  private document: object | undefined;
  private suspendedFilter: CompiledFilter | undefined;

  constructor(private readonly event: Pick<StoredEvent, 'type' | 'jobId' | 'data'>) {}

  /** The steps that `matchFilter` may still use. It is negative after an operation that could not be suspended. */
  get remainingSteps(): number {
    return this.evaluation.remainingSteps;
  }

  set remainingSteps(stepCount: number) {
    this.evaluation.remainingSteps = stepCount;
  }

  /** Whether parsing the data would take more than `stepCount` steps. */
  isParsingLongerThan(stepCount: number): boolean {
    return this.document === undefined && this.event.data.length > stepCount * PARSED_BYTES_PER_STEP;
  }

  getResult(filter: CompiledFilter): MatchResult {
    return this.resultsByJson.get(filter.json);
  }

  /** Returns `undefined` if the steps ran out. A later call with the same filter resumes the evaluation. */
  matchFilter(filter: CompiledFilter): MatchResult {
    const { evaluation } = this;
    const knownResult = this.getResult(filter);
    if (knownResult !== undefined || evaluation.remainingSteps <= 0) return knownResult;
    if (this.suspendedFilter?.json !== filter.json) evaluation.reset();
    const result = filter.evaluate((this.document ??= this.parseDocument()), evaluation);
    evaluation.remainingSteps -= 1;
    this.suspendedFilter = result === undefined ? filter : undefined;
    if (result !== undefined) this.resultsByJson.set(filter.json, result);
    return result;
  }

  /** Frees the parsed data and keeps the results. */
  releaseDocument(): void {
    this.document = undefined;
    this.suspendedFilter = undefined;
    this.evaluation.reset();
  }

  private parseDocument(): object {
    const { type, jobId, data } = this.event;
    this.evaluation.remainingSteps -= Math.ceil(data.length / PARSED_BYTES_PER_STEP);
    return { type, jobId: jobId ?? undefined, data: JSON.parse(decoder.decode(data)) as unknown };
  }
}
