apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-expander
  namespace: csi-expander
spec:
  template:
    spec:
      serviceAccountName: csi-expander-guard
      terminationGracePeriodSeconds: 30
      containers:
        - name: csi-expander
          args:
            - run
            - --tls-cert-file=/tls/webhook/tls.crt
            - --tls-private-key-file=/tls/webhook/tls.key
          volumeMounts:
            - { mountPath: /tls/client, $patch: delete }
      volumes:
        - { name: client-tls, $patch: delete }
