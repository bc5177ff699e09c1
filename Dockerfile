FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin larder \
    && install -d -o larder -g larder -m 0700 /var/cache/larder
COPY --from=build /source/target/release/larder /usr/local/bin/larder
USER 10001:10001
# This overrides a config file's `listen`. Set it to nothing to let the file decide.
ENV LARDER_LISTEN=0.0.0.0:8080
# The default cache directory is under it, for the daemon and for `docker exec`.
WORKDIR /var/cache/larder
VOLUME /var/cache/larder
EXPOSE 8080
ENTRYPOINT ["larder"]
CMD ["serve"]
