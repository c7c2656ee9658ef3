# Go cross-compiles, so no architecture needs an emulator.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS
ARG TARGETARCH
ARG VERSION=dev
ARG COMMIT=
# kubeadm's static pod runs the command kube-scheduler, and `evenkeel simulate` needs /tmp.
RUN --mount=type=cache,target=/root/.cache/go-build \
    GOOS=$TARGETOS GOARCH=$TARGETARCH GOFLAGS=-trimpath \
    make install DESTDIR=/out PREFIX=/usr/local VERSION="$VERSION" COMMIT="$COMMIT" && \
    ln -s evenkeel-scheduler /out/usr/local/bin/kube-scheduler && \
    install -d -m 1777 /out/tmp && \
    install -D -m 644 LICENSE /out/LICENSE

FROM scratch
ARG VERSION=dev
ARG COMMIT=
LABEL org.opencontainers.image.title="Evenkeel" \
      org.opencontainers.image.licenses="Apache-2.0" \
      org.opencontainers.image.version=$VERSION \
      org.opencontainers.image.revision=$COMMIT
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /
ENV PATH=/usr/local/bin
USER 65532:65532
ENTRYPOINT ["evenkeel-scheduler"]
