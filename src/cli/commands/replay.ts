import { quoteText, WebhookError } from '../../model/errors.js';
import { validateIdentifier } from '../../model/identifier.js';
import { parseDeadLetterFilter, type DeadLetterFilter } from '../../model/query/filters.js';
import { ReplayService } from '../../services/replay.service.js';
import type { Command, OptionDefinition } from '../command.js';
import { STORE_OPTIONS, withExistingStore } from '../store-location.js';
import { formatCount } from '../terminal.js';

const FILTER_OPTIONS: Readonly<Record<string, OptionDefinition & { field: keyof DeadLetterFilter }>> = {
  'registration-id': {
    field: 'registrationId',
    valueName: 'ID',
    description: 'Only those of this registration.',
  },
  'delivery-id': { field: 'deliveryId', valueName: 'ID', description: 'Only this delivery.' },
  'event-id': { field: 'eventId', valueName: 'ID', description: 'Only those of this event.' },
  'job-id': { field: 'jobId', valueName: 'ID', description: 'Only those of this job.' },
  'event-type': {
    field: 'eventType',
    valueName: 'TYPE',
    description: 'An exact type, or a prefix that ends in *.',
  },
  reason: { field: 'reason', valueName: 'REASON', description: 'Such as rejected or exhausted.' },
  'http-status': {
    field: 'httpStatus',
    valueName: 'STATUS',
    description: 'The last status, or null for no response.',
  },
  since: { field: 'since', valueName: 'TIME', description: 'Failed at this time or later.' },
  until: {
    field: 'until',
    valueName: 'TIME',
    description: 'Failed at this time or earlier. A date includes that whole UTC day.',
  },
};

export const replayCommand: Command = {
  name: 'replay',
  summary: "Queue a tenant's dead letters for the workers to send.",
  options: {
    ...STORE_OPTIONS,
    tenant: { valueName: 'ID', description: 'The tenant. Required.' },
    ...FILTER_OPTIONS,
    'dry-run': { description: 'Count the dead letters and change nothing.' },
  },
  run(context) {
    const tenantId = validateIdentifier(context.requireOption('tenant'), '--tenant');
    const criteria = parseDeadLetterFilter(
      Object.fromEntries(
        Object.entries(FILTER_OPTIONS).map(([name, { field }]) => [field, context.getOption(name)]),
      ),
    );
    const dryRun = context.hasFlag('dry-run');
    return withExistingStore(context, async (store) => {
      const registrations = await store
        .forTenant(tenantId)
        .listRegistrations(tenantId, { afterKey: 0, limit: 1 });
      if (registrations.length === 0)
        throw new WebhookError(
          'not_found',
          `The tenant ${quoteText(tenantId)} has no registration. Check --tenant, which is case-sensitive.`,
        );
      // No worker runs in this process. The application's workers find the deliveries at their next poll.
      const replays = new ReplayService(store, { notifyDeliveriesQueued: () => undefined });
      const { replayId, count } = await replays.replayDeadLetters(
        tenantId,
        criteria,
        { dryRun },
        (queuedCount) => context.reportProgress(`Queued ${formatCount(queuedCount, 'dead letter')} so far.`),
      );
      const subject = formatCount(count, 'dead letter');
      return {
        json: { count, dryRun, replayId },
        lines: [dryRun ? `Would queue ${subject}.` : `Queued ${subject} as replay ${replayId}.`],
      };
    });
  },
};
