import { Module } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { APP_GUARD } from '@nestjs/core';
import { JwtModule, type JwtModuleOptions } from '@nestjs/jwt';
import { JwtGuard } from './jwt.guard.js';

export function createJwtOptions(config: ConfigService): JwtModuleOptions {
  return { secret: config.getOrThrow<string>('JWT_SECRET'), signOptions: { expiresIn: '1h' } };
}

/** Registers `JwtGuard` as a global guard. */
@Module({
  imports: [JwtModule.registerAsync({ inject: [ConfigService], useFactory: createJwtOptions })],
  providers: [{ provide: APP_GUARD, useClass: JwtGuard }],
})
export class AuthModule {}
