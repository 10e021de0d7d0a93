import type { Scenario } from '../harness/scenario.ts';
import { AUTHENTICATION_SCENARIOS } from './authentication.ts';
import { BULK_EVENT_SCENARIOS } from './bulk-events.ts';
import { CONTROL_SCENARIOS, massCancel } from './delivery-controls.ts';
import { DESTINATIONS } from './destinations.ts';
import { encryption } from './encryption.ts';
import { burst, hanging } from './fairness.ts';
import { costlyFilters, simpleFilter } from './filters.ts';
import { customFormat } from './formats.ts';
import { backlog, idle, largeFanOut, loopDelay } from './resource-usage.ts';
import { createScalingScenario } from './scaling.ts';
import { INPUTS } from './inputs.ts';
import { operatorConsole } from './operator-console.ts';
import { PEER_SCENARIOS } from './peer-workloads.ts';
import { PULL_SCENARIOS } from './pull.ts';
import { retries } from './retries.ts';
import { latency, throughput } from './speed.ts';
import { largeStore, routes } from './stores.ts';
import { ENTRY_POINTS } from './entry-points.ts';
import { HEAVY_TENANT_SCENARIOS } from './heavy-tenants.ts';
import { UNRESPONSIVE_ENDPOINT_SCENARIOS } from './unresponsive-endpoints.ts';

export const GROUPS = {
  targets: [throughput, latency, retries, hanging, burst, largeStore, backlog, largeFanOut, loopDelay, idle],
  peers: PEER_SCENARIOS,
  bulk: BULK_EVENT_SCENARIOS,
  controls: CONTROL_SCENARIOS,
  pull: PULL_SCENARIOS,
  isolation: [...UNRESPONSIVE_ENDPOINT_SCENARIOS, ...HEAVY_TENANT_SCENARIOS, massCancel, costlyFilters],
  wide: [
    ...[...ENTRY_POINTS, ...INPUTS, ...DESTINATIONS].map(createScalingScenario),
    ...AUTHENTICATION_SCENARIOS,
    customFormat,
    encryption,
    simpleFilter,
    routes,
    operatorConsole,
  ],
};

export const SCENARIOS: readonly Scenario[] = Object.values(GROUPS).flat();
