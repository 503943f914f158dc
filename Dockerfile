# Both bases must be Debian, of the same release.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY scripts/install-tools scripts/
RUN tools=$(scripts/install-tools helm helmfile kustomize kyverno) && mkdir -p /out/bin && cp -L "$tools"/* /out/bin/
COPY Cargo.toml Cargo.lock ./
# Cargo reads every manifest of the workspace, though only kubevet is built.
COPY fuzz/Cargo.toml fuzz/
COPY benches benches
COPY src src
ARG KUBEVET_HOME=OWNER/kubevet
RUN cargo install --locked --no-track --path . --root /out --target-dir /tmp/target && rm -rf /tmp/target

FROM ${RUNTIME_IMAGE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 10001 kubevet
COPY --from=build /out/bin/ /usr/local/bin/
USER 10001
ENV HOME=/home/kubevet
WORKDIR /home/kubevet
ENTRYPOINT ["kubevet"]
CMD ["--help"]
