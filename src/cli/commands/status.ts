import type { EndpointHealth } from '../../model/delivery/endpoint-health.js';
import { parseEndpointHealthQuery } from '../../model/query/health-query.js';
import { readEndpointHealthPage, toEndpointHealth } from '../../services/endpoint-health-page.js';
import { OperatorReports, type StoreSummary } from '../../services/operator-reports.js';
import type { Command } from '../command.js';
import { ENCRYPTION_KEY_OPTIONS, STORE_OPTIONS, withExistingStore } from '../store-location.js';
import { formatCount, formatTable } from '../terminal.js';

export const statusCommand: Command = {
  name: 'status',
  summary: 'Print the backlog, the dead letters and the failing endpoints.',
  options: {
    ...STORE_OPTIONS,
    ...ENCRYPTION_KEY_OPTIONS,
    health: {
      valueName: 'HEALTH',
      description: 'List the paused, degraded, healthy or idle endpoints instead.',
    },
    limit: { valueName: 'COUNT', description: 'The number of endpoints to list. Default: 50. Maximum: 250.' },
  },
  run(context) {
    const criteria = parseEndpointHealthQuery({
      health: context.getOption('health') ?? 'failing',
      limit: context.getOption('limit'),
    });
    return withExistingStore(context, async (store) => {
      const summary = await new OperatorReports(store).getSummary();
      const page = await readEndpointHealthPage(store, null, criteria);
      const endpoints = page.items.map(toEndpointHealth);
      const { endpoints: endpointCounts, ...totals } = summary;
      const isTruncated = page.nextCursor !== null;
      return {
        json: { ...totals, endpointCounts, endpoints, isTruncated },
        lines: [
          ...formatSummary(summary),
          '',
          ...(endpoints.length === 0 ? [`No endpoint is ${criteria.health}.`] : formatEndpoints(endpoints)),
          ...(isTruncated
            ? [`Only the first ${criteria.limit} ${criteria.health} endpoints are listed.`]
            : []),
        ],
      };
    });
  },
};

function formatSummary({ backlog, oldestWaitingMs, deadLetters, endpoints }: StoreSummary): string[] {
  const age =
    oldestWaitingMs === null
      ? ''
      : ` (the oldest has waited ${formatCount(Math.floor(oldestWaitingMs / 1000), 'second')})`;
  return formatTable([
    ['Backlog:', `${backlog}${age}`],
    ['Dead letters:', String(deadLetters)],
    [
      'Endpoints:',
      `${endpoints.failing} failing, ${endpoints.paused} paused, ${endpoints.degraded} degraded`,
    ],
  ]);
}

function formatEndpoints(endpoints: readonly EndpointHealth[]): string[] {
  return formatTable([
    ['TENANT', 'REGISTRATION', 'FAILING SINCE', 'BACKLOG', 'DEAD LETTERS', 'LAST ERROR'],
    ...endpoints.map((endpoint) => [
      endpoint.tenantId,
      endpoint.registrationId,
      endpoint.failingSince?.toISOString() ?? '-',
      String(endpoint.backlog),
      String(endpoint.deadLetters),
      endpoint.lastError ?? '-',
    ]),
  ]);
}
