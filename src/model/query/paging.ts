import type { Page } from '../delivery/delivery.js';
import { createInvalidInputError } from '../errors.js';
import { Field, type Transformer } from '../field.decorator.js';
import { coerceInteger, combineDecorators, IsIntInRange, parseDto } from '../validation.js';

export const DEFAULT_PAGE_SIZE = 50;
export const MAX_PAGE_SIZE = 250;

/** Which page of a list to read. */
export interface PageOptions {
  /** The `nextCursor` of the previous page. */
  cursor?: string | null | undefined;
  /** Default: 50. Maximum: 250. */
  limit?: number | undefined;
}

export function IsPageSize(): PropertyDecorator {
  return combineDecorators(IsIntInRange(1, MAX_PAGE_SIZE), Field({ transform: coerceInteger }));
}

/** A cursor, which is decoded into a position that `isPosition` accepts. */
export function IsCursor(isPosition: (position: unknown) => boolean): PropertyDecorator {
  return Field({
    transform: createCursorDecoder(isPosition),
    schema: { type: 'string' },
    description: 'The nextCursor of the previous page.',
  });
}

export class PageDto<Position> {
  // Each list accepts its own kind of position, so `parsePage` or a subclass replaces this check.
  @IsCursor(() => false)
  cursor?: Position | null | undefined;

  @IsPageSize()
  limit: number = DEFAULT_PAGE_SIZE;
}

export function parsePage<Position>(
  page: unknown,
  isPosition: (position: unknown) => boolean,
): PageDto<Position> {
  return parseDto(PageDto<Position>, page, 'The page', { cursor: createCursorDecoder(isPosition) });
}

function createCursorDecoder(isPosition: (position: unknown) => boolean): Transformer {
  return (value, subject) => {
    const position = typeof value === 'string' && value.length <= 4096 ? decodeCursor(value) : undefined;
    if (isPosition(position)) return position;
    throw createInvalidInputError(
      `${subject} is not a cursor of this list. Pass the nextCursor of the previous page.`,
    );
  };
}

/** Builds a page from up to `limit + 1` rows. The extra row shows that another page follows. */
export function buildPage<Row>(rows: Row[], limit: number, getPosition: (row: Row) => unknown): Page<Row> {
  const items = rows.slice(0, limit);
  const last = rows.length > limit ? items.at(-1) : undefined;
  return {
    items,
    nextCursor:
      last === undefined ? null : Buffer.from(JSON.stringify(getPosition(last))).toString('base64url'),
  };
}

function decodeCursor(cursor: string): unknown {
  try {
    return JSON.parse(Buffer.from(cursor, 'base64url').toString());
  } catch {
    return undefined;
  }
}
