package volley

import (
	"log/slog"
	"os"
	"time"

	"github.com/volley/volley/btl"
	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/internal/sandbox"
	"github.com/volley/volley/modex"
)

var (
	timeoutParam = param.New("failure_timeout", "10s",
		"How long a peer is dialled, another host may be silent, and Close waits for other jobs. With ft, also how long a rank may be silent.",
		param.Duration(time.Millisecond, 24*time.Hour))
	verboseParam = param.New("verbose", "off",
		"Log to standard error which transport reaches each peer, and why. WithLogger overrides it.",
		param.Bool)
)

// An Option changes what [Init] does.
type Option func(*options)

type options struct {
	settings   []param.Setting
	logger     *slog.Logger
	transports []btl.Transport
	modex      modex.Modex
	observer   func(Event)
}

// WithParam sets a parameter, and wins over VOLLEY_<NAME> in the environment. The command
// "volley info" lists them.
func WithParam(name, value string) Option {
	return func(o *options) { o.settings = append(o.settings, param.Setting{Name: name, Value: value}) }
}

// WithLogger sends warnings, and details at the debug level, to l instead of slog.Default. Its
// handler must not call the library.
func WithLogger(l *slog.Logger) Option { return func(o *options) { o.logger = l } }

// WithBTL adds a transport, which competes with the built-in ones by its exclusivity. Each Init
// calls newTransport once.
func WithBTL(newTransport func() btl.Transport) Option {
	return func(o *options) { o.transports = append(o.transports, newTransport()) }
}

// WithModex joins m's job instead of the launcher's. The Process closes m.
func WithModex(m modex.Modex) Option { return func(o *options) { o.modex = m } }

// resolve checks the parameters, and settles the logger.
func (o *options) resolve() (param.Values, error) {
	settings := o.settings
	if _, sandboxed := o.modex.(sandbox.Modex); !sandboxed {
		settings = append(param.FromEnviron(os.Environ()), settings...)
	}
	params, unknown, err := param.Resolve(settings...)
	if err != nil {
		return params, err
	}
	switch {
	case o.logger != nil:
	case verboseParam.Get(params):
		o.logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug}))
	default:
		o.logger = slog.Default()
	}
	for _, name := range param.Unreported(unknown, os.Environ()) {
		o.logger.Warn("volley: unknown parameter; \"volley info\" lists them", "name", name)
	}
	return params, nil
}
