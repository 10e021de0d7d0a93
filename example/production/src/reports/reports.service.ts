import { randomUUID } from 'node:crypto';
import { InjectQueue } from '@nestjs/bullmq';
import { Injectable } from '@nestjs/common';
import type { Queue } from 'bullmq';
import { WebhookManager, type TenantContext } from 'nestjs-tenant-webhooks';
import { fromTypeOrm } from 'nestjs-tenant-webhooks/postgres';
import { DataSource } from 'typeorm';
import { REPORTS_QUEUE, type ReportJobData } from './report-job.js';
import { Report } from './report.entity.js';

const JOB_OPTIONS = { attempts: 3, backoff: { type: 'exponential', delay: 1000 }, removeOnComplete: true };

@Injectable()
export class ReportsService {
  constructor(
    private readonly dataSource: DataSource,
    private readonly webhooks: WebhookManager,
    @InjectQueue(REPORTS_QUEUE) private readonly queue: Queue<ReportJobData>,
  ) {}

  async requestReport(tenant: TenantContext, title: string): Promise<Report> {
    const report: Report = { id: randomUUID(), tenantId: tenant.tenantId, title, pages: null };

    // The report row and its event are committed atomically.
    await this.dataSource.transaction(async (manager) => {
      await manager.insert(Report, report);
      const event = { type: 'report.requested', jobId: report.id, data: { title } };
      await this.webhooks.enqueue(tenant, event, { transaction: fromTypeOrm(manager) });
    });

    await this.queue.add('render', { tenantId: report.tenantId, reportId: report.id }, JOB_OPTIONS);
    return report;
  }
}
