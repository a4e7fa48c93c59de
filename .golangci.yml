version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      # Closing and releasing on the way out: there is nothing to do about an error.
      exclude-functions:
        - (io.Closer).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*net.conn).Close
        - (*os.File).Close
        - golang.org/x/sys/unix.Close
        - golang.org/x/sys/unix.Munmap
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    forbidigo:
      analyze-types: true
      forbid:
        - { pattern: '\.Store$', pkg: ^sync/atomic$, msg: "use Swap in shared memory, as btl/ring explains" }
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [require-error] # ranks run in goroutines of their own, where require may not be used
    usetesting:
      context-background: false # a test's context has ended by the time its clean-ups run
    depguard:
      # Imports point down only: root -> coll, ft, dpm -> pml, rma -> bml, mtl -> btl, modex -> sys, core.
      rules:
        library:
          list-mode: strict
          files: ["!$test", "!**/conformance/**", "!**/testing/**", "!**/test/**", "!**/cmd/volley/internal/**", "!**/volleygrpc/**"]
          allow: [$gostd, golang.org/x/sys, github.com/volley/volley]
        volleygrpc:
          list-mode: strict
          files: ["**/volleygrpc/**", "!$test"]
          allow: [$gostd, google.golang.org/grpc, google.golang.org/protobuf, github.com/volley/volley]
        without-grpc:
          files: ["$all", "!**/volleygrpc/**"]
          deny:
            - { pkg: google.golang.org/grpc, desc: only volleygrpc imports gRPC }
            - { pkg: google.golang.org/protobuf, desc: only volleygrpc imports protobuf }
            - { pkg: google.golang.org/genproto, desc: only volleygrpc imports protobuf }
        command:
          list-mode: strict
          files: ["**/cmd/volley/internal/**", "!$test"]
          allow: [$gostd, golang.org/x/sys, github.com/cilium/ebpf, gonum.org/v1/plot, github.com/volley/volley]
        below-root:
          files: ["**/pml/**", "**/bml/**", "**/btl/**", "**/mtl/**", "**/modex/**", "**/cgo/**", "**/internal/**", "!**/testing/**", "!$test"]
          deny:
            - { pkg: github.com/volley/volley$, desc: only programs import the root package }
        below-pml:
          files: ["**/bml/**", "**/btl/**", "**/mtl/**", "**/modex/**", "**/pml/*/**", "**/internal/progress/**", "!$test"]
          deny:
            - { pkg: github.com/volley/volley/internal/coll, desc: collectives stand on the message layer }
            - { pkg: github.com/volley/volley/pml$, desc: a message layer satisfies pml's interface without importing it }
        below-bml:
          files: ["**/btl/**", "**/mtl/**", "**/modex/**", "**/internal/oob/**", "**/internal/progress/**", "!$test"]
          deny:
            - { pkg: github.com/volley/volley/bml, desc: a transport knows peers and bytes only }
            - { pkg: github.com/volley/volley/pml, desc: a transport knows peers and bytes only }
            - { pkg: github.com/volley/volley/internal/request, desc: a transport knows peers and bytes only }
        above-pml:
          files: ["**/internal/coll/**", "**/internal/ft/**", "!$test"]
          deny:
            - { pkg: github.com/volley/volley/bml, desc: collectives are made of messages }
            - { pkg: github.com/volley/volley/btl, desc: collectives are made of messages }
        below-rma:
          files: ["**/pml/**", "**/bml/**", "**/btl/**", "**/internal/coll/**", "!$test"]
          deny:
            - { pkg: github.com/volley/volley/internal/rma, desc: only the root package uses windows }
        raw:
          files: ["!$test", "!**/internal/sys/**", "!**/cgo/**", "!**/btl/ring/**", "!**/topiclog/**", "!**/btl/*/sys_*.go", "!**/cmd/volley/internal/trace/**",
                  "!**/conformance/**", "!**/testing/**", "!**/examples/unixbtl/**"]
          deny:
            - { pkg: unsafe, desc: internal/sys has what is needed }
            - { pkg: golang.org/x/sys/unix, desc: system calls go in internal/sys }
        beside-pml:
          files: ["**/internal/rma/**", "**/internal/notice/**", "**/bml/**", "!$test"]
          deny:
            - { pkg: github.com/volley/volley/pml, desc: the BML's clients stand side by side }
        layers:
          files: ["**/pml/base/**", "**/pml/cm/**", "!$test"]
          deny:
            - { pkg: github.com/volley/volley/pml/ob1, desc: what the layers share is in pml/base }
        leaf:
          list-mode: lax
          files: ["**/internal/core/**", "!$test"]
          allow: [github.com/volley/volley/internal/plain] # which imports nothing of volley's
          deny:
            - { pkg: github.com/volley/volley, desc: core is the leaf }
  exclusions:
    rules:
      - { linters: [forbidigo], path-except: ^(btl/(ring|shm)|internal/(rma|sys/cacheline)|service/internal/topiclog)/ }
      - { linters: [forbidigo], path: _test\.go$ }

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
