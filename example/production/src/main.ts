import { ValidationPipe } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { NestFactory } from '@nestjs/core';
import { ApiModule } from './api.module.js';

const app = await NestFactory.create(ApiModule);
app.useGlobalPipes(new ValidationPipe({ whitelist: true }));
app.enableShutdownHooks();
const config = app.get(ConfigService);
await app.listen(config.get('PORT', 3000), config.get<string>('BIND_ADDRESS', '127.0.0.1'));
