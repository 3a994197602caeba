# docs/install.md says how to build and run this image.
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.release=$VERSION" -o /picokafka ./cmd/picokafka
RUN mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /picokafka /bin/picokafka
COPY --from=build --chown=65532:65532 /empty /tmp
COPY --from=build --chown=65532:65532 /empty /data
USER 65532:65532
WORKDIR /data
VOLUME /data
# These are beyond loopback, so a node starts only with tokens on, or with --insecure-allow-remote.
ENV PICO_KAFKA_LISTEN=0.0.0.0:9092
ENV PICO_LISTEN=0.0.0.0:4437
ENV PICO_ADMIN_LISTEN=0.0.0.0:9090
EXPOSE 9092 4437 9090
ENTRYPOINT ["/bin/picokafka"]
CMD ["serve"]
