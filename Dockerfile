# The same contents as `make image` gives without Docker: the static webhook and nothing else.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# Without --target the flag would reach procedural macros too, which cannot be static.
RUN target="$(rustc --print host-tuple)" \
    && RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --package maint-webhook --target "$target" \
    && install -m 0555 "target/$target/release/maint-webhook" /maint-webhook

FROM scratch
COPY --from=build /maint-webhook /maint-webhook
USER 65532:65532
# The allocator gives freed memory back after a millisecond, so that a flood of large requests stays well under the limit.
# With no delay at all, a small request costs two system calls more.
ENV MIMALLOC_PURGE_DELAY=1
ENTRYPOINT ["/maint-webhook"]
