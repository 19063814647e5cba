export const WEBHOOK_SECRET = 'csi-expander-webhook-tls';
export const CLIENT_SECRET = 'csi-expander-client-tls';
export const bridgeSecret = (driver: string): string => `csi-expander-bridge-${driver}`;
