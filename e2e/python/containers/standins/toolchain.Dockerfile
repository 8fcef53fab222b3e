# In place of the Rust image: it has the binary already.
ARG BASE
FROM ${BASE}
COPY alluvium /prebuilt/alluvium
