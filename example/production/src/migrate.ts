// Run this once per release. It migrates the application's tables and the webhook store; no other process runs DDL.
import { ConfigModule, ConfigService } from '@nestjs/config';
import { migrate } from 'nestjs-tenant-webhooks/postgres';
import { DataSource } from 'typeorm';
import { createDataSourceOptions } from './database/data-source.js';

await ConfigModule.forRoot();
const config = new ConfigService();

const dataSource = await new DataSource(createDataSourceOptions(config)).initialize();
await dataSource.runMigrations();
await dataSource.destroy();

await migrate({ connectionString: config.getOrThrow('DATABASE_URL') });
