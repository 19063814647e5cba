import { CsiError } from '../lib/csi/errors.ts';
import type { CsiMethod, RequestOf, ResponseOf } from '../lib/csi/protocol.ts';
import { messageOf } from '../lib/util/text.ts';
import type { Volumes } from './volumes.ts';

/** What a lab driver says of itself. */
export interface DriverSettings {
  name: string;
  advertises: ('ONLINE' | 'OFFLINE')[];
  controllerExpands: boolean;
  nodeExpands: boolean;
  modifies: boolean;
  multiWriter: boolean;
  /** Null leaves the answer out, which means ready. */
  ready: boolean | null;
  nodeExpansionRequired: boolean;
  /** Whether it grows a volume that the lab's node is using. By default, only if it advertises ONLINE. */
  growsInUse?: boolean;
}

export const DEFAULT_SETTINGS: DriverSettings = {
  name: 'lab.csi-expander.dev',
  advertises: ['OFFLINE'],
  controllerExpands: true,
  nodeExpands: true,
  modifies: false,
  multiWriter: false,
  ready: true,
  nodeExpansionRequired: false,
};

type Answers = {
  [M in CsiMethod]: (request: RequestOf<M>, settings: DriverSettings, volumes: Volumes) => ResponseOf<M>;
};

/** How a lab driver answers when no script says otherwise. */
export const ANSWERS: Answers = {
  GetPluginInfo: (_, { name }) => ({ name, vendorVersion: 'lab' }),
  GetPluginCapabilities: (_, { advertises }) => ({
    capabilities: [
      { service: { type: 'CONTROLLER_SERVICE' } },
      ...advertises.map((type) => ({ volumeExpansion: { type } })),
    ],
  }),
  Probe: (_, { ready }) => ({ ready: ready === null ? null : { value: ready } }),
  ControllerGetCapabilities: (_, { controllerExpands, modifies, multiWriter }) =>
    rpcs({ EXPAND_VOLUME: controllerExpands, MODIFY_VOLUME: modifies, SINGLE_NODE_MULTI_WRITER: multiWriter }),
  NodeGetCapabilities: (_, { nodeExpands }) => rpcs({ EXPAND_VOLUME: nodeExpands }),

  ControllerExpandVolume({ volumeId, capacityRange }, settings, volumes) {
    const { controllerExpands, nodeExpansionRequired, growsInUse = settings.advertises.includes('ONLINE') } = settings;
    check(controllerExpands, volumeId, volumes);
    if (!growsInUse && volumes.isInUse(volumeId)) throw new CsiError('FAILED_PRECONDITION', 'the volume is attached');
    try {
      const capacity = volumes.grow(volumeId, BigInt(capacityRange.requiredBytes));
      return { capacityBytes: capacity.toString(), nodeExpansionRequired };
    } catch (error) {
      throw new CsiError('OUT_OF_RANGE', messageOf(error));
    }
  },

  ControllerModifyVolume({ volumeId, mutableParameters }, { modifies }, volumes) {
    check(modifies, volumeId, volumes);
    volumes.parameters.set(volumeId, mutableParameters);
    return {};
  },
};

function rpcs(offered: Record<string, boolean>): ResponseOf<'NodeGetCapabilities'> {
  const types = Object.keys(offered).filter((type) => offered[type]);
  return { capabilities: types.map((type) => ({ rpc: { type } })) };
}

function check(offered: boolean, volumeId: string, volumes: Volumes): void {
  if (!offered) throw new CsiError('UNIMPLEMENTED', 'this driver does not offer that');
  if (volumes.sizeOf(volumeId) === undefined) throw new CsiError('NOT_FOUND', `there is no volume ${volumeId}`);
}
