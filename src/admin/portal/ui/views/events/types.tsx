import type { VNode } from 'preact';
import { useEventTypes } from '../../api/event-types.js';
import { Button } from '../../components/button.js';
import { Card, PageHeader } from '../../components/layout.js';
import { SchemaView } from '../../components/schema.js';
import { QueryResult } from '../../components/states.js';
import { hrefs } from '../../state/route.js';

export function EventTypesView(): VNode {
  return (
    <>
      <PageHeader
        title="Event types"
        lead="The types that an endpoint can subscribe to, and the data that each one carries."
      >
        <Button icon="clock" href={hrefs.eventLog()}>
          Event log
        </Button>
      </PageHeader>
      <Card flush>
        <QueryResult query={useEventTypes()}>
          {(types) => (
            <ul class="list">
              {types.map(({ type, description, schema }) => (
                <li key={type} class="event-type">
                  <div>
                    <h2>
                      <code>{type}</code>
                    </h2>
                    <p class="muted">{description}</p>
                  </div>
                  {schema ? (
                    <SchemaView type={type} schema={schema} />
                  ) : (
                    <p class="hint">No schema is published.</p>
                  )}
                </li>
              ))}
            </ul>
          )}
        </QueryResult>
      </Card>
    </>
  );
}
