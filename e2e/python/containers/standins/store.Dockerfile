# The host's SeaweedFS, where its makers' image has it.
ARG BASE
FROM ${BASE}
COPY weed /usr/bin/weed
WORKDIR /data
