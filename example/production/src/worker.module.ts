import { BullModule } from '@nestjs/bullmq';
import { Module } from '@nestjs/common';
import { InfrastructureModule } from './infrastructure.module.js';
import { REPORTS_QUEUE } from './reports/report-job.js';
import { ReportProcessor } from './reports/report.processor.js';

/** The worker process. It runs jobs and delivers webhooks. Start more instances to increase throughput. */
@Module({
  imports: [
    InfrastructureModule.forRoot({ worker: true }),
    BullModule.registerQueue({ name: REPORTS_QUEUE }),
  ],
  providers: [ReportProcessor],
})
export class WorkerModule {}
