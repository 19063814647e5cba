// external-resizer's metrics, by its names, labels and buckets, so that dashboards and alerts keep working.
import { Gauge, Histogram, type Registry } from 'prom-client';
import { MIGRATED_DRIVERS } from '../volume/migrated.ts';
import { goCodeName } from '../csi/errors.ts';
import type { CallObserver } from '../csi/metrics.ts';
import { methodDefinition } from '../csi/protocol.ts';

export function measureOperations(registry: Registry, driver: string): CallObserver {
  // Only a driver that took over in-tree volumes has this label at all.
  const tellsMigrated = MIGRATED_DRIVERS.includes(driver);
  const operations = new Histogram({
    name: 'csi_sidecar_operations_seconds',
    help: 'How long calls to the CSI driver took, by method and gRPC status code.',
    labelNames: ['driver_name', 'grpc_status_code', 'method_name', ...(tellsMigrated ? ['migrated'] : [])],
    buckets: [0.1, 0.25, 0.5, 1, 2.5, 5, 10, 15, 25, 50, 120, 300, 600],
    registers: [registry],
  });
  return ({ method, code, seconds, migrated = false }) => {
    const labels = {
      driver_name: driver,
      grpc_status_code: goCodeName(code),
      method_name: methodDefinition(method).path,
    };
    operations.observe(tellsMigrated ? { ...labels, migrated: `${migrated}` } : labels, seconds);
  };
}

export function measureLeadership(registry: Registry, isLeading: () => boolean): void {
  new Gauge({
    name: 'leader_election_master_status',
    help: '1 on the replica that holds the Lease, and 0 on a standby.',
    labelNames: ['name'],
    registers: [registry],
    collect() {
      this.set({ name: '' }, Number(isLeading()));
    },
  });
}

export function measureStartTime(registry: Registry): void {
  new Gauge({
    name: 'process_start_time_seconds',
    help: 'When this process started, in seconds since 1970.',
    registers: [registry],
  }).set(performance.timeOrigin / 1000);
}
