/** Returns the number of file descriptors that this process may open, or `Infinity` on a platform without that limit. */
export function readOpenFileLimit(): number {
  const { report } = process;
  const { excludeNetwork } = report as { excludeNetwork?: boolean };
  // Otherwise the report does a reverse DNS lookup for each open socket.
  Object.assign(report, { excludeNetwork: true });
  try {
    const { userLimits } = report.getReport() as { userLimits?: { open_files?: { soft: number | string } } };
    const limit = userLimits?.open_files?.soft;
    return typeof limit === 'number' ? limit : Infinity;
  } finally {
    Object.assign(report, { excludeNetwork });
  }
}
