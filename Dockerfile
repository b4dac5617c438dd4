# docs/deployment.md says how to run it.
FROM rust:1-slim-bookworm AS rust

FROM python:3.13-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY --from=rust /usr/local/cargo /usr/local/cargo
COPY --from=rust /usr/local/rustup /usr/local/rustup
ENV CARGO_HOME=/usr/local/cargo RUSTUP_HOME=/usr/local/rustup PATH=/usr/local/cargo/bin:$PATH
COPY . /source
# `local` is left out because its voice, Piper, is under the GPL.
ARG EXTRAS=postgres,mcp
RUN python -m venv /opt/talkover && /opt/talkover/bin/pip install --no-cache-dir "/source[$EXTRAS]"

FROM python:3.13-slim-bookworm
RUN useradd --uid 10001 --home-dir /data --create-home talkover
COPY --from=build /opt/talkover /opt/talkover
ENV PATH=/opt/talkover/bin:$PATH TALKOVER_HOST=0.0.0.0 TALKOVER_PORT=8000 TALKOVER_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000 8007
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", "\
import http.client, os, sys; \
gateway = http.client.HTTPConnection('127.0.0.1', int(os.environ['TALKOVER_PORT'])); \
gateway.request('GET', '/healthz'); \
sys.exit(gateway.getresponse().status != 200)"]
ENTRYPOINT ["talkover"]
CMD ["serve"]
