// A child process. For each message it opens the specified store, saves one registration and sends back the outcome.
import { postgresStore } from '../../dist/store/postgres/postgres-store.js';
import { sqliteStore } from '../../dist/store/sqlite/sqlite-store.js';

async function openAndRegister({ options, row }) {
  const store = await (options.path ? sqliteStore : postgresStore)(options).open();
  await store.forTenant(row.tenantId).saveRegistration(row, undefined, 1000);
  await store.close();
  return 'opened';
}

process.on('message', (request) => {
  void openAndRegister(request)
    .catch((error) => error.message)
    .then((outcome) => process.send(outcome));
});
process.send('ready');
