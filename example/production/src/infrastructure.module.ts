import { BullModule } from '@nestjs/bullmq';
import { Module, type DynamicModule } from '@nestjs/common';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { TypeOrmModule } from '@nestjs/typeorm';
import { WebhookModule, WebhookRetryPolicy, type WebhookModuleOptions } from 'nestjs-tenant-webhooks';
import { postgresStore } from 'nestjs-tenant-webhooks/postgres';
import { createDataSourceOptions } from './database/data-source.js';

type ProcessOptions = Pick<WebhookModuleOptions, 'worker' | 'resolvePrincipal'>;

/** Shared by the API and the workers: configuration, PostgreSQL, Redis and the webhook store. */
@Module({})
export class InfrastructureModule {
  static forRoot(options: ProcessOptions): DynamicModule {
    return {
      module: InfrastructureModule,
      imports: [
        ConfigModule.forRoot({ isGlobal: true }),
        TypeOrmModule.forRootAsync({ inject: [ConfigService], useFactory: createDataSourceOptions }),
        BullModule.forRootAsync({
          inject: [ConfigService],
          useFactory: (config: ConfigService) => ({
            connection: { url: config.getOrThrow<string>('REDIS_URL') },
          }),
        }),
        WebhookModule.forRootAsync({
          inject: [ConfigService],
          useFactory: (config: ConfigService) => ({ ...createWebhookOptions(config), ...options }),
        }),
      ],
    };
  }
}

function createWebhookOptions(config: ConfigService): WebhookModuleOptions {
  const localHost = config.get<string>('WEBHOOK_LOCAL_HOST');
  return {
    // Use TypeORM's database, so that one transaction can write both application rows and events.
    store: postgresStore({ connectionString: config.getOrThrow('DATABASE_URL'), migrate: false }),
    encryptionKeys: config.getOrThrow<string>('WEBHOOK_ENCRYPTION_KEYS').split(','),
    retryPolicy: WebhookRetryPolicy.persistent(),
    circuitBreaker: { failures: 20, probeMs: 60_000 },
    egress: localHost ? { allow: [localHost], allowHttp: true } : {},
  };
}
