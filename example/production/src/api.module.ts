import { BullModule } from '@nestjs/bullmq';
import { Module } from '@nestjs/common';
import { WebhookAdminModule } from 'nestjs-tenant-webhooks';
import { AuthModule } from './auth/auth.module.js';
import { resolvePrincipal } from './auth/claims.js';
import { Public } from './auth/jwt.guard.js';
import { InfrastructureModule } from './infrastructure.module.js';
import { REPORTS_QUEUE } from './reports/report-job.js';
import { ReportsController } from './reports/reports.controller.js';
import { ReportsService } from './reports/reports.service.js';

/** The API process. It serves HTTP and stores events; the worker processes deliver them. */
@Module({
  imports: [
    InfrastructureModule.forRoot({ worker: false, resolvePrincipal }),
    AuthModule,
    BullModule.registerQueue({ name: REPORTS_QUEUE }),
    // The global guard protects the admin routes. The portal routes are exempt, because they verify the portal
    // link's token instead.
    WebhookAdminModule.register({ portal: { decorators: [Public()] } }),
  ],
  controllers: [ReportsController],
  providers: [ReportsService],
})
export class ApiModule {}
