# Any image with Node 24, npm and a shell.
ARG BASE_IMAGE=node:24-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build -- --without-demo

# The bundle needs no node_modules, and writes no file, so the root can be read-only.
FROM ${BASE_IMAGE}
COPY --from=build /src/package.json /src/LICENSE /app/
COPY --from=build /src/proto /app/proto
# `check` compares the cluster's CRDs with these.
COPY --from=build /src/manifests/crd.yaml /app/manifests/
COPY --from=build /src/manifests/rollout/*crd.yaml /app/manifests/rollout/
COPY --from=build /src/dist /app/dist
ENV NODE_ENV=production
# By number, or the kubelet cannot tell that it is not root.
USER 65532:65532
ENTRYPOINT ["node", "/app/dist/cli.js"]
