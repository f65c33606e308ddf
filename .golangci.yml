version: "2"

run:
  timeout: 15m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gocritic:
      disabled-checks:
        - appendAssign
        - ifElseChain
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: error-return
        - name: error-strings
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unexported-return
        - name: var-declaration
  exclusions:
    rules:
      # Closing a client, or a file that was only read, leaves nothing to act on.
      - linters: [errcheck]
        text: 'Error return value of `.*\.Close` is not checked'
      # The Bigtable client deprecates GCPolicy and the admin calls that take
      # it, but our users' code has them, and so do our tests.
      - linters: [staticcheck]
        text: 'SA1019: .*(TableAdminClientV2|adminpb|BigtableTableAdminClient)'
      - linters: [gocritic]
        text: exitAfterDefer
        path: (^examples/|example.*_test\.go$)

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/cloudttl/cloudttl

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
