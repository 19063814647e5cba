apiVersion: v2
name: csi-expander
description: Safe volume expansion for Kubernetes CSI drivers
type: application
# `npm run chart` copies both from package.json.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.32.0-0'
keywords: [csi, storage, volume-expansion, statefulset]
annotations:
  artifacthub.io/license: Apache-2.0
