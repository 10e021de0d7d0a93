import { Controller, Get, NotFoundException, Param, Req, Res, SetMetadata } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { ResolvedWebhookOptions } from '../../model/resolved-options.js';
import { AdminOptionsDto } from '../admin-options.js';
import { FASTIFY_ROUTE_CONFIG, OPTIONAL_SLASH_FLAG } from '../platform/fastify.js';
import { buildAccentPalette } from './accent-palette.js';
import type { PortalBrandingDto } from './branding-options.js';
import type { PageConfig } from './page-config.js';
import { renderPageHtml, readPageFiles } from './page-files.js';

/** These override headers of the same names from helmet or the application. */
function buildSecurityHeaders({ logo, frameAncestors }: PortalBrandingDto): Record<string, string> {
  const logoSources = logo ? [logo.startsWith('https:') ? new URL(logo).origin : 'data:'] : [];
  return {
    'Content-Security-Policy': [
      "default-src 'none'",
      "script-src 'self'",
      "style-src 'self'",
      ["img-src 'self'", ...logoSources].join(' '),
      "connect-src 'self'",
      "base-uri 'none'",
      "form-action 'none'",
      ["frame-ancestors 'self'", ...frameAncestors].join(' '),
      "require-trusted-types-for 'script'",
    ].join('; '),
    'Referrer-Policy': 'no-referrer',
    'X-Content-Type-Options': 'nosniff',
  };
}

/** Serves the portal's HTML and assets. They contain no tenant data, so they need no authentication. */
@Controller('portal')
export class WebhookPortalPageController {
  private readonly files = readPageFiles();
  private readonly config: PageConfig;
  private readonly securityHeaders: Record<string, string>;

  constructor(
    private readonly adapterHost: HttpAdapterHost,
    adminOptions: AdminOptionsDto,
    options: ResolvedWebhookOptions,
  ) {
    // This controller is mounted only if the portal is enabled.
    const branding = adminOptions.portal as PortalBrandingDto;
    const { title = 'Webhooks', logo, returnUrl, accentColor } = branding;
    const palette = accentColor === undefined ? undefined : buildAccentPalette(accentColor);
    this.config = {
      title,
      logo,
      returnUrl,
      palette,
      maxTimeoutMs: options.timeoutMs,
      hasPullRoutes: Boolean(adminOptions.pull),
    };
    this.securityHeaders = buildSecurityHeaders(branding);
  }

  @Get()
  @SetMetadata(FASTIFY_ROUTE_CONFIG, { [OPTIONAL_SLASH_FLAG]: true })
  getPage(@Req() request: unknown, @Res() response: unknown): Promise<void> {
    const [path] = (this.adapterHost.httpAdapter.getRequestUrl(request) as string).split('?', 1);
    const html = renderPageHtml(this.files, path?.endsWith('/') ? 'assets' : 'portal/assets', this.config);
    return this.send(response, 'text/html', 'no-cache', html);
  }

  @Get('assets/:name')
  getAsset(@Param('name') name: string, @Req() request: unknown, @Res() response: unknown): Promise<void> {
    const file = this.files.get(name);
    if (!file) throw new NotFoundException('The portal has no such file.');
    // During a rolling deployment, an old process must not let browsers cache its asset under the new version's URL.
    const isCurrent = (request as { query: { v?: unknown } }).query.v === file.version;
    return this.send(response, file.type, isCurrent ? 'max-age=31536000, immutable' : 'no-cache', file.text);
  }

  /** Sends the response directly, because the application's interceptors would wrap returned text in JSON. */
  private async send(response: unknown, type: string, cacheControl: string, text: string): Promise<void> {
    const adapter = this.adapterHost.httpAdapter;
    const headers = {
      ...this.securityHeaders,
      'Content-Type': `${type}; charset=utf-8`,
      'Cache-Control': cacheControl,
    };
    for (const [name, value] of Object.entries(headers)) adapter.setHeader(response, name, value);
    adapter.reply(response, text);
    // Fastify's reply is a thenable. Fastify responds twice if the handler ends while an onSend hook is still running.
    await Promise.resolve(response).catch(() => {});
  }
}
