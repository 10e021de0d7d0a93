import { Injectable } from '@nestjs/common';
import { EmitsJobEvents } from 'nestjs-tenant-webhooks';

interface ReportJob {
  id: string;
  tenantId: string;
  title: string;
}

@Injectable()
export class ReportsService {
  @EmitsJobEvents({
    tenantId: (job: ReportJob) => job.tenantId,
    jobId: (job: ReportJob) => job.id,
    data: ({ type, result }) => (type === 'job.completed' ? result : undefined),
  })
  async render(job: ReportJob): Promise<{ title: string; pages: number }> {
    return { title: job.title, pages: job.title.length };
  }
}
