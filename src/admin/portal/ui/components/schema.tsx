import type { VNode } from 'preact';
import { listSchemaFields } from '../utils/schema-fields.js';
import { JsonCode } from './code.js';

/** An event's `data`, as a list of fields and as JSON Schema. */
export function SchemaView({ type, schema }: { type: string; schema: unknown }): VNode {
  const fields = listSchemaFields(schema);
  return (
    <div class="stack tight">
      {fields.length > 0 && (
        <dl class="schema">
          {fields.map((field) => (
            <div key={field.path}>
              <dt>
                <code>{field.path}</code>
              </dt>
              <dd>
                <span class="muted">
                  {field.type}
                  {!field.required && ', optional'}
                </span>
                <span>{field.description}</span>
              </dd>
            </div>
          ))}
        </dl>
      )}
      <details open={fields.length === 0}>
        <summary>JSON Schema</summary>
        <JsonCode label={`JSON Schema of ${type}`} value={schema} />
      </details>
    </div>
  );
}
