# Untested. From the repository's root: docker build -f deploy/Dockerfile -t agentcall .
FROM rust:1.100-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 7433 --home-dir /var/lib/agentcall agentcall \
    && install -d -o agentcall -m 0700 /var/lib/agentcall
COPY --from=build /source/target/release/agentcall /usr/local/bin/
USER 7433
ENV AGENTCALL_DATA=/var/lib/agentcall \
    AGENTCALL_LISTEN=0.0.0.0:7433 \
    AGENTCALL_METRICS_LISTEN=127.0.0.1:9464 \
    AGENTCALL_LOG_FORMAT=json
VOLUME /var/lib/agentcall
EXPOSE 7433
HEALTHCHECK --interval=10s CMD ["curl", "--fail", "--silent", "http://127.0.0.1:9464/ready"]
ENTRYPOINT ["agentcall"]
CMD ["relay"]
