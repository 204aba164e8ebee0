# The gateway's image. See docs/install.md.
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /source
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -buildvcs=false \
    -ldflags "-s -w -X main.version=$VERSION" -o /out/larder ./cmd/larder
RUN mkdir -p /out/writable/data /out/writable/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/larder /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/writable/ /
USER 65532:65532
WORKDIR /data
# The admin API keeps its default, the container's own loopback. On any other address it needs a token.
ENV PATH=/usr/local/bin LARDER_LISTEN=:8080
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["larder", "health", "--timeout=3s"]
ENTRYPOINT ["larder"]
CMD ["serve"]
