import { Body, Controller, Post } from '@nestjs/common';
import { Length } from 'class-validator';
import { CurrentTenant, type TenantContext } from 'nestjs-tenant-webhooks';
import type { Report } from './report.entity.js';
import { ReportsService } from './reports.service.js';

class RequestReportDto {
  @Length(1, 200) title!: string;
}

@Controller('reports')
export class ReportsController {
  constructor(private readonly reports: ReportsService) {}

  @Post()
  requestReport(
    @CurrentTenant() tenant: TenantContext,
    @Body() { title }: RequestReportDto,
  ): Promise<Report> {
    return this.reports.requestReport(tenant, title);
  }
}
