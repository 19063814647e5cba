// The driver's resizer could read a StorageClass's expand Secret. No account of ours can, until a Role allows it.
import { secretRights, type Manifest } from '../../certs/bridges.ts';
import type { StorageClass } from '../../kube/objects.ts';
import { BRIDGE_LABEL } from './workload.ts';

export interface SecretAccess {
  /** A Role and its binding for each namespace that has such Secrets. */
  objects: Manifest[];
  /** The classes whose Secret depends on the claim, so that no Role can name it. */
  templated: string[];
}

export function secretAccessFor(driver: string, classes: StorageClass[], installNamespace: string): SecretAccess {
  const secrets = new Map<string, Set<string>>();
  const templated: string[] = [];
  for (const { metadata, parameters = {} } of classes.filter(({ provisioner }) => provisioner === driver)) {
    for (const call of ['controller-expand', 'controller-modify']) {
      // The provisioner takes the plain pair for any call that has none of its own.
      const read = (part: string): string | undefined =>
        parameters[`csi.storage.k8s.io/${call}-secret-${part}`] ?? parameters[`csi.storage.k8s.io/secret-${part}`];
      const [name, namespace] = [read('name'), read('namespace')];
      if (!name || !namespace) continue;
      if (`${name}${namespace}`.includes('${')) templated.push(metadata.name);
      else secrets.set(namespace, new Set(secrets.get(namespace)).add(name));
    }
  }

  const name = `csi-expander-secrets-${driver}`;
  const accounts = ['csi-expander', 'csi-expander-expand'].map((each) => ({ name: each, namespace: installNamespace }));
  const objects = [...secrets].flatMap(([namespace, names]) => {
    const metadata = { name, namespace, labels: { [BRIDGE_LABEL]: driver } };
    return secretRights(metadata, accounts, { resourceNames: [...names].sort(), verbs: ['get'] });
  });
  return { objects, templated: [...new Set(templated)] };
}
