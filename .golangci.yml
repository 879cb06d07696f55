version: "2"
run:
  build-tags: [long, release, sanitize, soak]
linters:
  default: standard
  enable: [errorlint, misspell, nilerr, unconvert, unparam]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
