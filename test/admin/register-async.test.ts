import { Module } from '@nestjs/common';
import { WebhookAdminModule, WebhookPortal } from '../../src/index.js';
import { acme, createTestApp } from '../support/app.js';

@Module({
  providers: [{ provide: 'BASE_URL', useValue: 'https://app.example.test/' }],
  exports: ['BASE_URL'],
})
class ConfigModule {}

function createApp(options: object) {
  const adminModule = WebhookAdminModule.registerAsync({
    imports: [ConfigModule],
    inject: ['BASE_URL'],
    useFactory: async (baseUrl) => ({ portal: { baseUrl } }),
    ...options,
  });
  return createTestApp({}, { imports: [adminModule] });
}

test('registerAsync reads portal.baseUrl from an injected provider', async () => {
  const { app } = await createApp({ path: 'hooks', portal: true });
  const { url } = await app.get(WebhookPortal).createLink({ ...acme, role: 'viewer' });
  expect(url).toMatch(/^https:\/\/app\.example\.test\/hooks\/portal\/#token=/);
});

test.each([
  [{ portal: false }, /portal is disabled/],
  [{ useFactory: () => ({ path: 'hooks' }) }, /"path" is not known/],
  [{ portal: true, useFactory: () => ({ portal: { baseUrl: 'example.test' } }) }, /baseUrl must be/],
])('registerAsync rejects %j at boot', async (options, message) => {
  await expect(createApp(options)).rejects.toThrow(message);
});
