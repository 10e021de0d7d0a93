import { promisify } from 'node:util';
import { constants, zstdCompress, zstdCompressSync, zstdDecompress, zstdDecompressSync } from 'node:zlib';
import { RAW_ENCODING, ZSTD_ENCODING, type EncodedBytes } from './envelope.js';

/** PostgreSQL moves a larger value out of its row, and cannot compress ciphertext to prevent that. */
const MIN_COMPRESSED_BYTES = 1800;
/** A larger value is processed in the thread pool. For a smaller one, that costs more than it saves. */
const MAX_SYNCHRONOUS_BYTES = 64 * 1024;
/** A smaller gain is not worth a decompression on each read. */
const MAX_COMPRESSION_RATIO = 0.9;
/** The compressed bytes follow the original size, so that decompression needs one buffer and one thread pool task. */
const SIZE_PREFIX_BYTES = 4;

const compressInThreadPool = promisify(zstdCompress);
const decompressInThreadPool = promisify(zstdDecompress);

export function isWorthCompressing(bytes: Uint8Array): boolean {
  return bytes.length >= MIN_COMPRESSED_BYTES;
}

export function toRawBytes(bytes: Uint8Array): EncodedBytes {
  return { bytes, encoding: RAW_ENCODING };
}

/** Resolves with `bytes` unchanged if compressing them does not pay. */
export async function compressBytes(bytes: Uint8Array): Promise<EncodedBytes> {
  if (!isWorthCompressing(bytes)) return toRawBytes(bytes);
  const options = {
    chunkSize: bytes.length,
    pledgedSrcSize: bytes.length,
    params: { [constants.ZSTD_c_compressionLevel]: 1 },
  };
  const compressed =
    bytes.length > MAX_SYNCHRONOUS_BYTES
      ? await compressInThreadPool(bytes, options)
      : zstdCompressSync(bytes, options);
  if (compressed.length > bytes.length * MAX_COMPRESSION_RATIO) return toRawBytes(bytes);
  const prefixed = Buffer.allocUnsafe(SIZE_PREFIX_BYTES + compressed.length);
  prefixed.set(compressed, prefixed.writeUInt32BE(bytes.length));
  return { bytes: prefixed, encoding: ZSTD_ENCODING };
}

export async function decompressBytes(content: { bytes: Buffer; encoding: number }): Promise<Buffer> {
  if (content.encoding === RAW_ENCODING) return content.bytes;
  const size = content.bytes.readUInt32BE();
  const compressed = content.bytes.subarray(SIZE_PREFIX_BYTES);
  // With a full buffer, zlib would allocate a second one to find the end of the output.
  const options = { chunkSize: size + 1 };
  return size > MAX_SYNCHRONOUS_BYTES
    ? decompressInThreadPool(compressed, options)
    : zstdDecompressSync(compressed, options);
}
