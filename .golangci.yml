version: "2"
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, nolintlint, rowserrcheck, unconvert, wastedassign]
  settings:
    errcheck:
      # Where the outcome of these matters, as for a written file, the code checks it all the same.
      exclude-functions:
        - (*os.File).Close
        - (*github.com/paddock-sandbox/paddock/script.Runner).Close
        - os.Remove
        - (io.Closer).Close
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
