version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - misspell # with no locale, British and American spellings both pass
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        # A failed write means that the client has gone, and a handler has nobody to tell.
        - (net/http.ResponseWriter).Write
        - io.WriteString(net/http.ResponseWriter)
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allow-types-before: "*testing.T,*testing.B,testing.TB"
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: exported
          arguments:
            - disable-stuttering-check
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-declaration
  exclusions:
    presets:
      - std-error-handling # Close, Flush, Print and the like
    rules:
      # Test helpers take parameters for legibility, and test origins write without looking back.
      - path: _test\.go$
        linters: [unparam, usestdlibvars]
      - path: _test\.go$
        linters: [errcheck]
        source: \b(Write|WriteString|Copy|Serve|Set(Read|Write)?Deadline)\(
    paths:
      - node_modules

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/larder-cache/larder

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
