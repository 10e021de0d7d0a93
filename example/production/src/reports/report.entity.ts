import { Column, Entity, PrimaryColumn } from 'typeorm';

@Entity()
export class Report {
  @PrimaryColumn('uuid') id!: string;
  @Column('text', { name: 'tenant_id' }) tenantId!: string;
  @Column('text') title!: string;
  /** `null` until the report is rendered. */
  @Column('integer', { nullable: true }) pages!: number | null;
}
