export const REPORTS_QUEUE = 'reports';

export interface ReportJobData {
  tenantId: string;
  reportId: string;
}
