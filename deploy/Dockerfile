# From the root of the repository: docker build -f deploy/Dockerfile -t alluvium:local .
# With Python:                     docker build -f deploy/Dockerfile -t alluvium:python --target python .

# The runtime's C library must be at least as new as the one that the binary was linked with.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim
# Where the build stage has the binary. If BUILD_IMAGE comes with one at this path, nothing is compiled.
ARG BINARY=/src/target/release/alluvium

# Sets the Python package apart, so that a change to it compiles nothing.
FROM ${BUILD_IMAGE} AS sources
COPY . /src
RUN mv /src/libs/python /package

FROM ${BUILD_IMAGE} AS build
ARG BINARY
WORKDIR /src
COPY --from=sources /src .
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

FROM runtime AS python
USER 0:0
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 python3-venv tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o alluvium -g alluvium /opt/python
COPY --from=sources /package /usr/src/alluvium
# The environment is this user's, so that an image on top of this one needs only `RUN pip install`.
USER 10001:10001
ENV PATH=/opt/python/bin:$PATH PIP_NO_CACHE_DIR=1
RUN python3 -m venv /opt/python && pip install '/usr/src/alluvium[pipelines]'

# The last stage is the default.
FROM runtime
