# In place of the Rust image: it has the binary already.
ARG BASE
FROM ${BASE}
LABEL alluvium-test=toolchain
COPY alluvium /prebuilt/alluvium
