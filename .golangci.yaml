version: "2"

run:
  build-tags: [browser, peers]
  timeout: 30m

linters:
  default: none
  enable:
  - errcheck
  - errorlint
  - gocritic
  - gocyclo
  - govet
  - ineffassign
  - misspell
  - nolintlint
  - revive
  - staticcheck
  - testifylint
  - unconvert
  - unparam
  - unused
  settings:
    gocyclo:
      min-complexity: 20
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
