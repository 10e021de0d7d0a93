import { workerData } from 'node:worker_threads';
import { bindOperations } from '../operations.js';
import { SqliteConnection } from './connection.js';
import { openFile } from './open-file.js';
import type { ThreadRequest, ThreadResponse, WorkerData } from './thread.js';

const { path, readOnly, port } = workerData as WorkerData;
let connection: SqliteConnection;

async function handleRequest({ name, args }: ThreadRequest): Promise<unknown> {
  if (name === 'close') return connection.close();
  if (name !== 'open') return bindOperations(connection)(name, args);
  connection = readOnly ? new SqliteConnection(path, { readOnly }) : await openFile(path);
  return undefined;
}

port.on('message', (request: ThreadRequest) => {
  handleRequest(request).then(
    (result) => port.postMessage({ id: request.id, result } satisfies ThreadResponse),
    (error: Error) =>
      port.postMessage({ id: request.id, errorMessage: error.message } satisfies ThreadResponse),
  );
});
