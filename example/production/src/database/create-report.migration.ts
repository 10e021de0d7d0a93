import type { MigrationInterface, QueryRunner } from 'typeorm';

export class CreateReport1799000000000 implements MigrationInterface {
  async up(runner: QueryRunner): Promise<void> {
    await runner.query(
      'create table report (id uuid primary key, tenant_id text not null, title text not null, pages integer)',
    );
  }

  async down(runner: QueryRunner): Promise<void> {
    await runner.query('drop table report');
  }
}
