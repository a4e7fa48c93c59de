package volley_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
)

func TestOpErrorText(t *testing.T) {
	for want, err := range map[string]*volley.OpError{
		"volley: recv (rank 3 on node7, tag 5): peer failed":    {Op: "recv", Rank: 3, Tag: 5, Host: "node7", Err: volley.ErrProcFailed},
		"volley: send (rank 0, tag 0): context canceled":        {Op: "send", Err: context.Canceled},
		"volley: probe (any source): peer closed":               {Op: "probe", Rank: volley.AnySource, Tag: volley.AnyTag, Err: volley.ErrPeerClosed},
		"volley: recv (any source, tag 1): operation withdrawn": {Op: "recv", Rank: volley.AnySource, Tag: 1, Err: volley.ErrCanceled},
		"volley: send (rank 0 on ?[2J, tag 0): a?\nb":           {Op: "send", Host: "\x1b[2J", Err: errors.New("a\a\nb")},
		"volley: init: invalid argument":                        {Op: "init", Rank: volley.ProcNull, Tag: volley.AnyTag, Err: volley.ErrInvalid},
	} {
		require.EqualError(t, err, want)
		require.Equal(t, err.Err, errors.Unwrap(err))
	}
}
