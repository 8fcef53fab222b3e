# From the root of the repository: docker build -f deploy/Dockerfile -t alluvium:local .

# The runtime's C library must be at least as new as the one that the binary was linked with.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim
# Where the build stage has the binary. If BUILD_IMAGE comes with one at this path, nothing is compiled.
ARG BINARY=/src/target/release/alluvium

FROM ${BUILD_IMAGE} AS build
ARG BINARY
WORKDIR /src
COPY . .
RUN test -x "$BINARY" || cargo build --release --locked --package alluvium

FROM ${RUNTIME_IMAGE} AS runtime
ARG BINARY
LABEL org.opencontainers.image.title="Alluvium" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
# A new volume takes its owner from the folder that it is mounted on.
RUN groupadd --gid 10001 alluvium \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/alluvium --shell /usr/sbin/nologin alluvium \
    && install -d -o alluvium -g alluvium /var/lib/alluvium /var/lib/alluvium/landing
COPY --from=build ${BINARY} /usr/local/bin/alluvium
COPY --from=build /src/LICENSE /usr/share/doc/alluvium/
# As numbers, because Kubernetes cannot tell from a name that the user is not root.
USER 10001:10001
WORKDIR /var/lib/alluvium
EXPOSE 7410 7411 7412 7413
ENTRYPOINT ["alluvium"]
CMD ["--help"]
