// Replaces a login flow: prints a JWT for the owner of the account given as the first argument.
import { ConfigModule, ConfigService } from '@nestjs/config';
import { JwtService } from '@nestjs/jwt';
import { createJwtOptions } from './auth/auth.module.js';
import type { Claims } from './auth/claims.js';

const [accountId] = process.argv.slice(2);
if (!accountId) throw new Error('Missing account id. Usage: node dist/token.js <accountId>');

await ConfigModule.forRoot();
const claims: Claims = { sub: `owner-of-${accountId}`, accountId, isOwner: true };
console.log(new JwtService(createJwtOptions(new ConfigService())).sign(claims));
