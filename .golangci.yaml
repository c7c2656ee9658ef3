version: "2"

run:
  build-tags: [browser, node, peers]
  timeout: 30m

linters:
  default: none
  enable:
  - depguard
  - errcheck
  - errorlint
  - forbidigo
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
    # The import rules of docs/development.md.
    depguard:
      rules:
        placement:
          files: ["**/internal/placement/**", "!$test"]
          list-mode: lax
          allow: [evenkeel.dev/evenkeel/internal/placement, evenkeel.dev/evenkeel/internal/phrase, evenkeel.dev/evenkeel/pkg/wellknown]
          deny:
          - {pkg: evenkeel.dev/evenkeel, desc: the rules are pure functions}
          - {pkg: k8s.io/client-go/kubernetes, desc: the rules are pure functions}
          - {pkg: k8s.io/client-go/informers, desc: the rules are pure functions}
          - {pkg: k8s.io/utils/clock, desc: the rules are pure functions}
        scheduler:
          files: ["**/internal/scheduler/**", "!$test"]
          list-mode: lax
          allow: [evenkeel.dev/evenkeel/internal/scheduler, evenkeel.dev/evenkeel/internal/placement, evenkeel.dev/evenkeel/internal/phrase, evenkeel.dev/evenkeel/pkg/wellknown]
          deny:
          - {pkg: evenkeel.dev/evenkeel, desc: what plugins share builds only on the rules}
        pkg:
          files: ["**/pkg/app/**", "**/pkg/plugins/**", "**/cmd/scheduler/**"]
          deny:
          - {pkg: evenkeel.dev/evenkeel/internal/cli, desc: the scheduler links no CLI or API server}
          - {pkg: evenkeel.dev/evenkeel/internal/controlplane, desc: the scheduler links no CLI or API server}
        plugins:
          files: ["**/pkg/plugins/*/**", "!$test"]
          list-mode: lax
          allow: [evenkeel.dev/evenkeel/pkg/plugins/spread/internal]
          deny:
          - {pkg: evenkeel.dev/evenkeel/pkg/plugins, desc: plugins meet in internal/scheduler}
          - {pkg: evenkeel.dev/evenkeel/pkg/app, desc: plugins meet in internal/scheduler}
        audit:
          files: ["**/internal/cli/*/**", "!**/internal/cli/audit/**"]
          deny:
          - {pkg: evenkeel.dev/evenkeel/internal/cli/audit, desc: no command imports another}
        capacity:
          files: ["**/internal/cli/*/**", "!**/internal/cli/capacity/**"]
          deny:
          - {pkg: evenkeel.dev/evenkeel/internal/cli/capacity, desc: no command imports another}
        drill:
          files: ["**/internal/cli/*/**", "!**/internal/cli/drill/**"]
          deny:
          - {pkg: evenkeel.dev/evenkeel/internal/cli/drill, desc: no command imports another}
        explain:
          files: ["**/internal/cli/*/**", "!**/internal/cli/explain/**"]
          deny:
          - {pkg: evenkeel.dev/evenkeel/internal/cli/explain, desc: no command imports another}
        simulate:
          files: ["**/internal/cli/*/**", "!**/internal/cli/simulate/**"]
          deny:
          - {pkg: evenkeel.dev/evenkeel/internal/cli/simulate, desc: no command imports another}
    forbidigo:
      forbid:
      - {pattern: '^time\.(Now|Since|Until)$', msg: a rule is given the time}
      - {pattern: '^fwk\.Handle$', msg: a rule is given what it reads}
    gocyclo:
      min-complexity: 20
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
    - {linters: [forbidigo], path-except: ^internal/placement/}
    - {linters: [forbidigo], path: _test\.go$}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
