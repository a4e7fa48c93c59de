package builtin

import (
	"github.com/volley/volley/btl/verbs"
	"github.com/volley/volley/internal/param"
)

// VerbsPorts returns the ports that verbs can use, as device:number. It opens and closes the transport to find out. There
// are none if this build lacks verbs, or the parameter btl leaves it out.
func VerbsPorts(params param.Values) []string {
	t := verbs.New(params, nil)
	built, ok := t.(interface{ Ports() []string })
	if !ok || !choiceParam.Get(params).Allows(t.Info().Name) {
		return nil
	}
	if _, err := t.Open(joblessHost()); err != nil {
		return nil // the BML opens it again, and reports why
	}
	defer t.Close() //nolint:errcheck // it has carried nothing
	return built.Ports()
}
