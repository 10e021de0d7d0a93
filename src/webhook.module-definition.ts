import { ConfigurableModuleBuilder, type ConfigurableModuleAsyncOptions } from '@nestjs/common';
import { type WebhookModuleOptions } from './webhook-options.js';

/** How `forRootAsync` gets the options: `useFactory`, or a class with `createWebhookOptions()`. */
export type WebhookModuleAsyncOptions = ConfigurableModuleAsyncOptions<
  WebhookModuleOptions,
  'createWebhookOptions'
>;

export const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<WebhookModuleOptions>({
    moduleName: 'Webhook',
  })
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createWebhookOptions')
    .build();
