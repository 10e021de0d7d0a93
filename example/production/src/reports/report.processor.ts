import { Processor, WorkerHost } from '@nestjs/bullmq';
import { UnrecoverableError, type Job } from 'bullmq';
import { EmitsJobEvents } from 'nestjs-tenant-webhooks';
import { DataSource } from 'typeorm';
import { REPORTS_QUEUE, type ReportJobData } from './report-job.js';
import { Report } from './report.entity.js';

type ReportJob = Job<ReportJobData>;
type RenderResult = { pages: number };

@Processor(REPORTS_QUEUE)
export class ReportProcessor extends WorkerHost {
  constructor(private readonly dataSource: DataSource) {
    super();
  }

  @EmitsJobEvents<[ReportJob], RenderResult>({
    tenantId: (job) => job.data.tenantId,
    jobId: (job) => job.data.reportId,
    data: ({ result }) => ({ pages: result?.pages }),
    isFinal: (error, job) =>
      error instanceof UnrecoverableError || job.attemptsMade + 1 >= (job.opts.attempts ?? 1),
  })
  async process(job: ReportJob): Promise<RenderResult> {
    const reports = this.dataSource.getRepository(Report);
    const report = await reports.findOneBy({ id: job.data.reportId });
    if (!report) throw new UnrecoverableError(`Report ${job.data.reportId} no longer exists.`);

    // Placeholder for the rendering logic.
    const pages = report.title.length;
    await reports.update(report.id, { pages });
    return { pages };
  }
}
