import { FORMAT_VERSION } from '../../store/migrations/migrate.js';
import type { Command, CommandOutput } from '../command.js';
import { importPostgres, locateStore, STORE_OPTIONS } from '../store-location.js';

export const migrateCommand: Command = {
  name: 'migrate',
  summary: "Create or upgrade the store's tables.",
  options: {
    ...STORE_OPTIONS,
    print: {
      description:
        'Print the SQL and change nothing. Without a store, print the SQL for a new PostgreSQL schema.',
    },
  },
  async run(context) {
    if (context.hasFlag('print') && context.getOption('store') === undefined) {
      const { migrationSql } = await importPostgres();
      return formatScript(0, migrationSql({ schema: context.getOption('schema') }));
    }
    const location = await locateStore(context);
    const fromVersion = await location.readFormatVersion();
    const isCurrent = fromVersion >= FORMAT_VERSION;
    const unchangedMessage = `The store in ${location.label} is up to date, with format ${fromVersion}.`;
    if (context.hasFlag('print'))
      return formatScript(
        fromVersion,
        isCurrent ? `-- ${unchangedMessage}\n` : location.buildMigrationSql(fromVersion),
      );
    if (isCurrent) return { json: { fromVersion, version: fromVersion }, lines: [unchangedMessage] };
    await (await location.store.open()).close();
    return {
      json: { fromVersion, version: FORMAT_VERSION },
      lines: [
        fromVersion === 0
          ? `Created a store of format ${FORMAT_VERSION} in ${location.label}.`
          : `Upgraded the store in ${location.label} from format ${fromVersion} to ${FORMAT_VERSION}.`,
      ],
    };
  },
};

function formatScript(fromVersion: number, sql: string): CommandOutput {
  return { json: { fromVersion, sql }, lines: sql.trimEnd().split('\n') };
}
