import {
  Injectable,
  SetMetadata,
  UnauthorizedException,
  type CanActivate,
  type CustomDecorator,
  type ExecutionContext,
} from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { JwtService } from '@nestjs/jwt';
import type { Claims, AuthenticatedRequest } from './claims.js';

const IS_PUBLIC = 'isPublic';

/** Exempts a route from `JwtGuard`. */
export const Public = (): CustomDecorator => SetMetadata(IS_PUBLIC, true);

@Injectable()
export class JwtGuard implements CanActivate {
  constructor(
    private readonly jwt: JwtService,
    private readonly reflector: Reflector,
  ) {}

  async canActivate(context: ExecutionContext): Promise<boolean> {
    if (this.reflector.getAllAndOverride(IS_PUBLIC, [context.getHandler(), context.getClass()])) return true;
    const request = context.switchToHttp().getRequest<AuthenticatedRequest>();
    const token = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '';
    request.user = await this.jwt.verifyAsync<Claims>(token).catch(() => {
      throw new UnauthorizedException('Send a valid token as "Authorization: Bearer <token>".');
    });
    return true;
  }
}
