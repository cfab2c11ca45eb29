# From the top of the source tree: docker build -f packaging/Dockerfile -t muster:0.2.0 .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
WORKDIR /src
COPY packaging/debian/control packaging/debian/
RUN apt-get update -qq \
 && apt-get build-dep -y -qq --no-install-recommends ./packaging \
 && apt-get install -y -qq --no-install-recommends ccache
COPY . .
RUN --mount=type=cache,id=muster-ccache,target=/ccache \
    CCACHE_DIR=/ccache CCACHE_BASEDIR=/src CMAKE_CXX_COMPILER_LAUNCHER=ccache packaging/build deb portable

FROM ${BASE}
LABEL org.opencontainers.image.title="Muster" \
      org.opencontainers.image.description="Coordination on PostgreSQL or MySQL" \
      org.opencontainers.image.licenses="Apache-2.0"
RUN --mount=type=bind,from=build,source=/src/build/package/out,target=/packages \
    groupadd --gid 65532 muster \
 && useradd --no-log-init --uid 65532 --gid muster --home-dir /var/lib/muster --shell /usr/sbin/nologin muster \
 && apt-get update -qq \
 && apt-get install -y -qq --no-install-recommends ca-certificates /packages/muster-agent_*.deb \
 && apt-get clean \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o muster -g muster /run/muster \
 && cp -r /packages/portable /opt/muster \
 && ln -s /opt/muster/bin/muster /usr/local/bin/muster

# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# Only the containers that are given this volume can reach the socket, whichever users they run as.
ENV MUSTER_SOCKET_MODE=0666
VOLUME /run/muster
HEALTHCHECK --interval=10s --start-period=1m CMD ["muster", "status"]
ENTRYPOINT ["muster-agent"]
