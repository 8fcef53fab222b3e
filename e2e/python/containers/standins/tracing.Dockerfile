# In place of Jaeger.
ARG BASE
FROM ${BASE}
COPY tracing.py /
USER nobody
STOPSIGNAL SIGINT
ENTRYPOINT ["/usr/bin/python3", "/tracing.py"]
