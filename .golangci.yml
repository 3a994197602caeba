version: "2"

run:
  build-tags: [realtools]
  allow-serial-runners: true
  relative-path-mode: cfg

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/picokafka/picokafka]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - godox
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign

  exclusions:
    # Unchecked Close, Remove and Print are allowed. Check Close by hand where it can lose a write.
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [gocognit, unparam]
      # Any layer's tests may start a real server.
      - path: _test\.go
        linters: [depguard]
        text: "import 'github.com/picokafka/picokafka/compat/launch' "

  settings:
    gocognit:
      min-complexity: 25
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    # The table of layers in docs/architecture.md. A package matches by prefix, or exactly if it ends in $.
    depguard:
      rules:
        # Imports point down, never up or between the two front ends.
        compat:
          files: ["${base-path}/compat/**"]
          list-mode: lax
          allow: [github.com/picokafka/picokafka/compat]
          deny:
            - {pkg: github.com/picokafka/picokafka, desc: compat sees the product from outside only}
        product:
          files: ["$all", "!$test", "!${base-path}/compat/**"]
          deny:
            - {pkg: github.com/picokafka/picokafka/compat, desc: compat is for tests}
        kprotocol:
          files: ["${base-path}/kprotocol/**"]
          list-mode: lax
          allow:
            - github.com/picokafka/picokafka/kprotocol
            - github.com/picokafka/picokafka/groups
            - github.com/picokafka/picokafka/broker
            - github.com/picokafka/picokafka/schemas
            - github.com/picokafka/picokafka/storage
          deny:
            - {pkg: github.com/picokafka/picokafka, desc: a front end knows only the layers below both}
        httpview:
          files: ["${base-path}/httpview/**"]
          list-mode: lax
          allow:
            - github.com/picokafka/picokafka/httpview
            - github.com/picokafka/picokafka/groups
            - github.com/picokafka/picokafka/broker
            - github.com/picokafka/picokafka/schemas
            - github.com/picokafka/picokafka/storage
          deny:
            - {pkg: github.com/picokafka/picokafka, desc: a front end knows only the layers below both}
        groups:
          files: ["${base-path}/groups/**"]
          list-mode: lax
          allow:
            - github.com/picokafka/picokafka/groups
            - github.com/picokafka/picokafka/broker
            - github.com/picokafka/picokafka/schemas
            - github.com/picokafka/picokafka/storage
          deny:
            - {pkg: github.com/picokafka/picokafka, desc: groups lies below the front ends}
        broker:
          files: ["${base-path}/broker/**"]
          list-mode: lax
          allow:
            - github.com/picokafka/picokafka/broker
            - github.com/picokafka/picokafka/schemas
            - github.com/picokafka/picokafka/storage
          deny:
            - {pkg: github.com/picokafka/picokafka, desc: broker lies below groups and the front ends}
        schemas:
          files: ["${base-path}/schemas/**"]
          list-mode: lax
          allow:
            - github.com/picokafka/picokafka/schemas
          deny:
            - {pkg: github.com/picokafka/picokafka, desc: schemas knows nothing of streams}
        storage:
          files: ["${base-path}/storage/**"]
          list-mode: lax
          allow:
            - github.com/picokafka/picokafka/storage
          deny:
            - {pkg: github.com/picokafka/picokafka, desc: "storage is the lowest layer, and knows nothing of topics or tokens"}

        # What each layer knows nothing of. Tests may, to set their scene.
        no-stored-formats:
          files: ["${base-path}/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/picokafka/picokafka/storage/batch, desc: the command knows no stored format}
            - {pkg: github.com/picokafka/picokafka/storage/catalog, desc: the command knows no stored format}
            - {pkg: github.com/picokafka/picokafka/storage/codec, desc: the command knows no stored format}
        no-stores:
          files: ["${base-path}/kprotocol/**", "${base-path}/httpview/**", "!$test"]
          deny:
            - {pkg: github.com/picokafka/picokafka/storage/metalog, desc: handlers only translate}
            - {pkg: github.com/picokafka/picokafka/storage/objstore, desc: handlers only translate}
            - {pkg: github.com/picokafka/picokafka/storage/vfs, desc: handlers only translate}
            - {pkg: github.com/picokafka/picokafka/storage/wal, desc: handlers only translate}
        no-drivers:
          files: ["$all", "!$test", "!${base-path}/storage/**", "!${base-path}/compat/**"]
          deny:
            - {pkg: database/sql, desc: only storage speaks SQL}
            - {pkg: github.com/jackc, desc: only storage speaks SQL}
            - {pkg: modernc.org/sqlite, desc: only storage speaks SQL}
            - {pkg: github.com/aws, desc: only storage speaks S3}
        no-http:
          files: ["${base-path}/{kprotocol,groups,broker,schemas,storage}/**", "!${base-path}/storage/objstore/s3store/**", "!$test"]
          deny:
            - {pkg: net/http, desc: HTTP belongs to httpview}
            - {pkg: github.com/labstack, desc: HTTP belongs to httpview}
        no-kafka-requests:
          files: ["${base-path}/{httpview,groups,broker,schemas,storage}/**", "!$test"]
          deny:
            - {pkg: github.com/twmb/franz-go, desc: Kafka's requests and error codes belong to kprotocol}
        no-sockets:
          files: ["${base-path}/{groups,broker,schemas}/**", "!$test"]
          deny:
            - {pkg: net$, desc: sockets belong to the front ends}
            - {pkg: crypto/tls, desc: sockets belong to the front ends}
            - {pkg: golang.org/x/net, desc: sockets belong to the front ends}
