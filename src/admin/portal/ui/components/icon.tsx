import type { VNode } from 'preact';

const CIRCLE = 'M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0';

const PATHS = {
  alert: `${CIRCLE}M12 7.5v5M12 16v.5`,
  back: 'm14 6-6 6 6 6',
  check: 'm5 12.5 4.5 4.5L19 7.5',
  clock: `${CIRCLE}M12 7v5l3 2`,
  close: 'M6 6l12 12M18 6 6 18',
  copy: 'M9 9h11v11H9zM5 15H4V4h11v1',
  done: `${CIRCLE}m5 .3 2.8 2.7L16 9.5`,
  edit: 'm4 20 1-4.5L16.5 4 20 7.5 8.5 19zM14 6.5l3.5 3.5',
  endpoint:
    'M3 12a3 3 0 1 0 6 0 3 3 0 1 0-6 0M15 5.5a3 3 0 1 0 6 0 3 3 0 1 0-6 0M15 18.5a3 3 0 1 0 6 0 3 3 0 1 0-6 0M8.7 10.6l6.6-3.7M8.7 13.4l6.6 3.7',
  info: `${CIRCLE}M12 11.5v5M12 7.5V8`,
  key: 'M3 15.5a4.5 4.5 0 1 0 9 0 4.5 4.5 0 1 0-9 0M10.8 12.2 20 3M16 7l3 3',
  pause: 'M9 5v14M15 5v14',
  play: 'M7 5v14l12-7z',
  plus: 'M12 5v14M5 12h14',
  replay: 'M4 4v5h5M4.6 9A8 8 0 1 1 4 13',
  search: 'M4 11a7 7 0 1 0 14 0 7 7 0 1 0-14 0M16 16l5 5',
  send: 'M21 3 10.5 13.5M21 3l-6.5 18-4-7.5-7.5-4z',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
