import type { StoredEvent } from '../event/payload.js';
import { isRecord } from '../validation.js';

const MAX_FIELD_COUNT = 8;
const MAX_TEXT_LENGTH = 100;
const ZERO_WIDTH_SPACE = '\u200b';
const ENTITIES: Readonly<Record<string, string>> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };
/** The characters with which Slack detects a mention, a channel, a URL or a hostname in plain text. */
const AUTO_LINK_CHARACTER = /[@#](?=\S)|:(?=[/\p{L}])|\.(?=\p{L})/gu;

/** Returns a Slack message with the event's type, its job, and the first scalar fields of its data. */
export function buildSlackSummary({ type, jobId, data }: StoredEvent): string {
  const value: unknown = JSON.parse(new TextDecoder().decode(data));
  const fields = Object.entries(isRecord(value) ? value : { data: value })
    .filter(([, field]) => typeof field !== 'object')
    .slice(0, MAX_FIELD_COUNT)
    .map(([name, field]) => `${escapeText(name)}: ${escapeText(String(field))}`);
  // The application chooses the type, and its dots must stay searchable.
  const title = escapeText(type).replaceAll(`.${ZERO_WIDTH_SPACE}`, '.');
  return [jobId ? `${title} (job ${escapeText(jobId)})` : title, ...fields].join('\n');
}

/** Returns `text` as one truncated line that cannot mention anyone or form a link. */
function escapeText(text: string): string {
  const truncated = text.length > MAX_TEXT_LENGTH ? `${text.slice(0, MAX_TEXT_LENGTH)}…` : text;
  return truncated
    .toWellFormed()
    .replace(/[\s\p{Cc}]+/gu, ' ')
    .replace(AUTO_LINK_CHARACTER, `$&${ZERO_WIDTH_SPACE}`)
    .replace(/[&<>]/g, (character) => ENTITIES[character]!);
}
