import type { ConfigService } from '@nestjs/config';
import type { DataSourceOptions } from 'typeorm';
import { Report } from '../reports/report.entity.js';
import { CreateReport1799000000000 } from './create-report.migration.js';

export function createDataSourceOptions(config: ConfigService): DataSourceOptions {
  return {
    type: 'postgres',
    url: config.getOrThrow('DATABASE_URL'),
    entities: [Report],
    migrations: [CreateReport1799000000000],
  };
}
