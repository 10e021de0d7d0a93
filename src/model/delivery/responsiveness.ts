/** How an endpoint's latest attempt ended: within a second, after more than a second, or with a timeout. */
export type Responsiveness = 'fast' | 'slow' | 'timed_out';
