import { defineEvents } from 'nestjs-tenant-webhooks';
import { z } from 'zod';

export const events = defineEvents({
  'job.completed': {
    description: 'A report is ready to download.',
    schema: z.object({ title: z.string(), pages: z.int() }),
  },
});
