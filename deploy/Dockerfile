# From the repository's root: docker build -f deploy/Dockerfile -t hintloop .
ARG BASE=python:3.12-slim-bookworm

FROM ${BASE} AS build
COPY . /source
RUN python3 -m venv /opt/hintloop && /opt/hintloop/bin/pip install --no-cache-dir "/source[web]"

FROM ${BASE}
# Add what your project needs to build and test here.
RUN apt-get update \
    && apt-get install -y --no-install-recommends git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --home-dir /data --no-create-home hintloop \
    && install -d -o hintloop -g hintloop /data /data/project \
    && ln -s /opt/hintloop/bin/hintloop /usr/local/bin/hintloop
COPY --from=build /opt/hintloop /opt/hintloop

USER 10001
ENV HOME=/data HINTLOOP_HOME=/data/hintloop
WORKDIR /data/project
VOLUME /data
EXPOSE 8765
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python3", "-I", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8765); c.request('GET', '/health'); assert c.getresponse().status == 200"]
# tini reaps the processes that commands leave behind.
ENTRYPOINT ["tini", "--", "hintloop", "web", "--host", "0.0.0.0"]
