# In place of the Debian image and the network: apt and pip install from a folder.
ARG BASE
FROM ${BASE}
ADD stock /stock
RUN echo 'deb [trusted=yes] file:/stock ./' >/etc/apt/sources.list \
    && echo force-unsafe-io >/etc/dpkg/dpkg.cfg.d/unsafe-io
ENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/stock
