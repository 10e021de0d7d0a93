import type { ComponentChildren, VNode } from 'preact';

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** On a narrow screen a row is a card: `lead` is its title, `corner` is beside the title, and `extra` is hidden. */
  role?: 'lead' | 'corner' | 'extra' | 'time' | 'text' | 'number' | 'extra-number';
}

interface TableProps<Row> {
  label: string;
  columns: (Column<Row> | false)[];
  rows: readonly Row[];
  getRowKey: (row: Row) => string | number;
}

export function Table<Row>({ label, columns, rows, getRowKey }: TableProps<Row>): VNode {
  const visibleColumns = columns.filter((column) => column !== false);
  return (
    <table class="table" aria-label={label}>
      <thead>
        <tr>
          {visibleColumns.map(({ title, role }) => (
            <th key={title} scope="col" class={role}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={getRowKey(row)}>
            {visibleColumns.map(({ title, role, cell }) => (
              <td key={title} class={role} data-label={title}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
