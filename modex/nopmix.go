//go:build !pmix

package modex

import (
	"context"
	"errors"
)

const pmixAdvice = "build the program with `-tags pmix`"

// Without libpmix this join method is never found, and checkAlone explains why.
func pmixRankID() string { return "" }

func joinByPMIx(context.Context) (Modex, error) { return nil, errors.ErrUnsupported }
