/** Column names are snake_case in SQL. Every driver's rows pass through here, so the code sees camelCase records only. */
export function toFieldName(columnName: string): string {
  return columnName.replace(/_([a-z])/g, (_match, letter: string) => letter.toUpperCase());
}

export function toColumnName(fieldName: string): string {
  return fieldName.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** Each row lists its values in the order of `fieldNames`. */
export function toRecords<Result>(
  fieldNames: readonly string[],
  rows: readonly (readonly unknown[])[],
): Result[] {
  return rows.map((values) => {
    const record: Record<string, unknown> = {};
    for (let index = 0; index < fieldNames.length; index++) record[fieldNames[index]!] = values[index];
    return record as Result;
  });
}
