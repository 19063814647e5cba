// What the common drivers do, read in their sources. None was tried against its cloud.
//
// This only fills in the plugins that we make or print. At run time a plugin's own fields count, and nothing else.
import { PLUGINS, type Expansion, type PluginSpec } from '../../api/plugin.ts';

export interface KnownDriver {
  title: string;
  /** Other names under which it is installed. One that begins with "*." stands for any prefix. */
  aliases?: string[];
  /** "owner/repository:file" on GitHub. The first has the driver's ControllerExpandVolume. */
  sources: [string, ...string[]];
  /** `timeout` is given only where the driver or its manifest allows a call more than our default. */
  expansion: Pick<Expansion, 'mode'> & Partial<Omit<Expansion, 'deferFor' | 'maxHold' | 'extraModifyMetadata'>>;
}

/** A CSIPlugin to create or print. The API server adds the defaults. */
export type NewPlugin = {
  apiVersion: string;
  kind: string;
  metadata: { name: string };
  spec: Partial<Omit<PluginSpec, 'expansion'>> & { expansion: Partial<Expansion> };
};

export const KNOWN_DRIVERS: Readonly<Record<string, KnownDriver>> = {
  'csi.civo.com': {
    title: 'Civo',
    sources: ['civo/civo-csi:pkg/driver/controller_server.go', 'civo/civo-csi:deploy/kubernetes/04_controller.yaml'],
    expansion: { mode: 'Offline', failedPrecondition: 'InUse', timeout: '10m' },
  },
  // It looks at the size only once the volume is detached, so a wrong one would cost a restart.
  'csi.exoscale.com': {
    title: 'Exoscale',
    sources: ['exoscale/exoscale-csi-driver:driver/controller.go'],
    expansion: { mode: 'Offline', failedPrecondition: 'InUse', sizeStep: '1Gi', maxSize: '10000Gi' },
  },
  // It rounds down, and grows the file system inside the call.
  'storage.csi.upcloud.com': {
    title: 'UpCloud',
    sources: [
      'UpCloudLtd/upcloud-csi:internal/controller/controller.go',
      'UpCloudLtd/upcloud-csi:deploy/kubernetes/setup-upcloud-csi.yaml',
    ],
    expansion: { mode: 'Offline', failedPrecondition: 'InUse', sizeStep: '1Gi', maxSize: '4Ti', timeout: '10m' },
  },
  // Its own procedure edits a claim in use and then restarts the pod, which a denial would break. It rounds down and
  // reports the size that was asked, and waits for up to five minutes inside the call.
  'linodebs.csi.linode.com': {
    title: 'Linode',
    sources: [
      'linode/linode-blockstorage-csi-driver:internal/driver/controllerserver.go',
      'linode/linode-blockstorage-csi-driver:docs/deployment.md',
    ],
    expansion: { mode: 'Offline', whenInUse: 'Defer', sizeStep: '1Gi', timeout: '5m' },
  },
  // Azure's refusal of an attached disk arrives as INTERNAL, so the rules must be known beforehand.
  'disk.csi.azure.com': {
    title: 'Azure Disk',
    sources: [
      'kubernetes-sigs/azuredisk-csi-driver:pkg/azuredisk/controllerserver.go',
      'kubernetes-sigs/azuredisk-csi-driver:deploy/csi-azuredisk-controller.yaml',
      'MicrosoftDocs/azure-compute-docs:articles/virtual-machines/includes/virtual-machines-disks-expand-without-downtime-restrictions.md',
    ],
    expansion: {
      mode: 'Online',
      offlineWhenCrossing: '4Ti',
      exceptions: [
        { parameter: 'maxShares', otherThan: ['0', '1'], mode: 'Offline' },
        { parameter: 'skuName', values: ['PremiumV2_LRS', 'UltraSSD_LRS'], mode: 'Online' },
        { parameter: 'storageAccountType', values: ['PremiumV2_LRS', 'UltraSSD_LRS'], mode: 'Online' },
      ],
      timeout: '4m',
    },
  },
  // The limit is EC2's own, and counts changes of type and speed too. The alias is EKS Auto Mode's, whose source is closed.
  'ebs.csi.aws.com': {
    title: 'AWS EBS',
    aliases: ['ebs.csi.eks.amazonaws.com'],
    sources: [
      'kubernetes-sigs/aws-ebs-csi-driver:pkg/driver/controller.go',
      'kubernetes-sigs/aws-ebs-csi-driver:docs/modify-volume.md',
    ],
    expansion: { mode: 'Online', maxChangesPerDay: 4 },
  },
  // Any conflict in Google's API becomes FAILED_PRECONDITION.
  'pd.csi.storage.gke.io': {
    title: 'GCE Persistent Disk',
    sources: ['kubernetes-sigs/gcp-compute-persistent-disk-csi-driver:pkg/gce-pd-csi-driver/controller.go'],
    expansion: { mode: 'Online', failedPrecondition: 'Transient' },
  },
  // It refuses for as long as the volume has a snapshot.
  'csi.vsphere.vmware.com': {
    title: 'vSphere',
    sources: [
      'kubernetes-sigs/vsphere-csi-driver:pkg/csi/service/vanilla/controller.go',
      'kubernetes-sigs/vsphere-csi-driver:manifests/vanilla/vsphere-csi-driver.yaml',
    ],
    expansion: { mode: 'Online', failedPrecondition: 'Transient', timeout: '5m' },
  },
  // It refuses in the middle of an attach or a detach.
  'driver.longhorn.io': {
    title: 'Longhorn',
    sources: ['longhorn/longhorn-manager:csi/controller_server.go'],
    expansion: { mode: 'Online', failedPrecondition: 'Transient' },
  },
  // Some backends cannot grow an attached volume. Their StorageClass needs the mode annotation.
  'cinder.csi.openstack.org': {
    title: 'OpenStack Cinder',
    sources: ['kubernetes/cloud-provider-openstack:pkg/csi/cinder/controllerserver.go'],
    expansion: { mode: 'Online', timeout: '3m' },
  },
  'csi.hetzner.cloud': {
    title: 'Hetzner',
    sources: ['hetznercloud/csi-driver:internal/driver/controller.go'],
    expansion: { mode: 'Online' },
  },
  // It rounds down.
  'dobs.csi.digitalocean.com': {
    title: 'DigitalOcean',
    sources: ['digitalocean/csi-digitalocean:driver/controller.go'],
    expansion: { mode: 'Online', sizeStep: '1Gi', maxSize: '16Ti' },
  },
  'csi.scaleway.com': {
    title: 'Scaleway',
    sources: ['scaleway/scaleway-csi:pkg/driver/controller.go'],
    expansion: { mode: 'Online' },
  },
  'blockvolume.csi.oraclecloud.com': {
    title: 'Oracle Cloud',
    sources: [
      'oracle/oci-cloud-controller-manager:pkg/csi/driver/bv_controller.go',
      'oracle/oci-cloud-controller-manager:pkg/csi-util/utils.go',
    ],
    expansion: { mode: 'Online', maxSize: '32Ti' },
  },
  // Only the first generation, which is every profile but sdp, must be attached. FAILED_PRECONDITION is a failed login.
  'vpc.block.csi.ibm.io': {
    title: 'IBM Cloud VPC',
    sources: [
      'kubernetes-sigs/ibm-vpc-block-csi-driver:pkg/ibmcsidriver/controller.go',
      'ibm-cloud-docs/vpc:block_storage_vpc_expandable_data_volumes.md',
    ],
    expansion: {
      mode: 'AttachedOnly',
      exceptions: [{ parameter: 'profile', values: ['sdp'], mode: 'Online' }],
      failedPrecondition: 'Transient',
      timeout: '10m',
    },
  },
  // It rounds down, and reports the size that was asked.
  'block.csi.vultr.com': {
    title: 'Vultr',
    sources: ['vultr/vultr-csi:driver/controller.go'],
    expansion: { mode: 'Online', sizeStep: '1Gi' },
  },
  // As with Cinder, the storage of the host cluster has the last word.
  'driver.harvesterhci.io': {
    title: 'Harvester',
    sources: ['harvester/harvester-csi-driver:pkg/csi/controller_server.go'],
    expansion: { mode: 'Online', timeout: '2m5s' },
  },
  // It resizes a disk through the virtual machine that has it.
  'csi.proxmox.sinextra.dev': {
    title: 'Proxmox',
    sources: ['sergelogvinov/proxmox-csi-plugin:pkg/csi/controller.go'],
    expansion: { mode: 'AttachedOnly' },
  },
  // Rook puts its namespace in front of the name.
  'rbd.csi.ceph.com': {
    title: 'Ceph RBD',
    aliases: ['*.rbd.csi.ceph.com'],
    sources: ['ceph/ceph-csi:internal/rbd/controllerserver.go'],
    expansion: { mode: 'Online', timeout: '2m30s' },
  },
  'local.csi.openebs.io': {
    title: 'OpenEBS LVM',
    sources: ['openebs/lvm-localpv:pkg/driver/controller.go'],
    expansion: { mode: 'Online' },
  },
};

/** The guard-only plugin of a known driver; undefined for any other. The caller may change it. */
export function pluginFor(driver: string): NewPlugin | undefined {
  const fits = (name: string): boolean => (name.startsWith('*.') ? driver.endsWith(name.slice(1)) : driver === name);
  const [, known] =
    Object.entries(KNOWN_DRIVERS).find(([name, { aliases = [] }]) => [name, ...aliases].some(fits)) ?? [];
  return known && guardOnlyPlugin(driver, structuredClone(known.expansion));
}

export function guardOnlyPlugin(name: string, expansion: KnownDriver['expansion']): NewPlugin {
  return { apiVersion: PLUGINS.apiVersion, kind: PLUGINS.kind, metadata: { name }, spec: { expansion } };
}
