/** Control characters, which include ESC and the 8-bit CSI, line separators, and the characters that reorder text. */
const UNSAFE_CHARACTERS = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]/gu;

/** Replaces each character that a terminal would interpret with a `\uXXXX` escape, which is also valid in a JSON string. */
export function escapeControlCharacters(line: string): string {
  return line.replaceAll(
    UNSAFE_CHARACTERS,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Redacts the password of each URL or libpq connection string in `text`. */
export function redactPasswords(text: string): string {
  return text
    .replaceAll(/(:\/\/[^:/\s]*:).*@/g, '$1[hidden]@')
    .replaceAll(/(password\s*=\s*)\S+/gi, '$1[hidden]');
}

export function writeLines(stream: NodeJS.WritableStream, lines: readonly string[]): void {
  stream.write(lines.map((line) => `${escapeControlCharacters(line)}\n`).join(''));
}

/** Returns one line for each row, with the columns aligned. */
export function formatTable(rows: readonly (readonly string[])[]): string[] {
  const escapedRows = rows.map((row) => row.map(escapeControlCharacters));
  const getWidth = (index: number): number => Math.max(...escapedRows.map((row) => row[index]?.length ?? 0));
  return escapedRows.map((row) =>
    row
      .map((cell, index) => cell.padEnd(getWidth(index)))
      .join('  ')
      .trimEnd(),
  );
}

/** Such as `1 dead letter` or `1,200 dead letters`. */
export function formatCount(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}
