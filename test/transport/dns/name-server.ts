import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import ipaddr from 'ipaddr.js';
import { closeAfterTest } from '../harness.js';

type Records = string[] | 'hang' | 'servfail' | 'refused';
export type Zone = Record<
  string,
  { A?: Records; AAAA?: Records; ttl?: number; delayMs?: { A?: number; AAAA?: number } }
>;

/** A DNS server on loopback. A name that is not in `zone` does not exist. */
export async function startNameServer(zone: Zone) {
  const socket = createSocket('udp4');
  /** The names of the A queries, in order. */
  const queriedNames: string[] = [];
  const timers: NodeJS.Timeout[] = [];
  socket.on('message', (query, sender) => {
    const labels = [];
    let end = 12;
    for (; query[end] > 0; end += query[end] + 1)
      labels.push(query.toString('latin1', end + 1, end + 1 + query[end]));
    const name = labels.join('.').toLowerCase();
    const type = query.readUInt16BE(end + 1);
    if (type === 1) queriedNames.push(name);
    const { [type === 1 ? 'A' : 'AAAA']: records = [], ttl = 60, delayMs = {} } = zone[name] ?? {};
    if (records === 'hang') return;
    const resourceRecords = (typeof records === 'string' ? [] : records).map((address) => {
      const bytes = ipaddr.parse(address).toByteArray();
      return [0xc0, 12, 0, type, 0, 1, 0, 0, ttl >> 8, ttl & 255, 0, bytes.length, ...bytes];
    });
    const code = records === 'servfail' ? 2 : records === 'refused' ? 5 : name in zone ? 0 : 3;
    const head = [query[0], query[1], 0x81, 0x80 | code, 0, 1, 0, resourceRecords.length, 0, 0, 0, 0];
    const response = Buffer.from([...head, ...query.subarray(12, end + 5), ...resourceRecords.flat()]);
    const timer = setTimeout(
      () => socket.send(response, sender.port, sender.address),
      delayMs[type === 1 ? 'A' : 'AAAA'],
    );
    timers.push(timer);
  });
  await once(socket.bind(0, '127.0.0.1'), 'listening');
  return closeAfterTest({
    queriedNames,
    address: `127.0.0.1:${socket.address().port}`,
    close() {
      timers.forEach(clearTimeout);
      socket.close();
    },
  });
}
