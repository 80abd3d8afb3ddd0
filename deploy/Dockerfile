# From the repository's root:
#   docker build -f deploy/Dockerfile -t paddock .
#   docker build -f deploy/Dockerfile -t paddock-guest --target guest .
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=debian:13-slim

FROM --platform=$BUILDPLATFORM $GO_IMAGE AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /out/ ./cmd/...

FROM scratch AS guest
COPY --from=build /out/paddock-guest /paddock
ENTRYPOINT ["/paddock"]

FROM $BASE_IMAGE AS server
# Manifests clone repositories with the server's git.
RUN if ! command -v git || [ ! -s /etc/ssl/certs/ca-certificates.crt ]; then \
      apt-get update && apt-get install -y --no-install-recommends ca-certificates git && rm -rf /var/lib/apt/lists/*; \
    fi \
 && echo paddock:x:65532:65532::/home/paddock:/bin/sh >>/etc/passwd \
 && install -d -o 65532 -g 65532 -m 700 /home/paddock
COPY --from=build /out/ /usr/local/bin/
USER 65532:65532
ENV HOME=/home/paddock
WORKDIR /home/paddock
EXPOSE 8930
ENTRYPOINT ["paddock"]
CMD ["serve", "--listen", "0.0.0.0:8930"]
