package pmi

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

// replay plays a launcher that expects each even text and answers with the next, then hangs up.
func replay(t *testing.T, script ...string) net.Conn {
	ours, launcher := net.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer launcher.Close()
		for ; len(script) > 0; script = script[2:] {
			request := make([]byte, len(script[0]))
			_, err := io.ReadFull(launcher, request)
			if !assert.NoError(t, err) || !assert.Equal(t, script[0], string(request)) {
				return
			}
			_, _ = io.WriteString(launcher, script[1]) // the client may have given up on it
		}
	}()
	t.Cleanup(func() {
		ours.Close()
		<-done
	})
	return ours
}

const askForVersion2 = "cmd=init pmi_version=2 pmi_subversion=0\n"

// Flux's replies follow its RFC 13: it declines version 2, its store may have a name outside ASCII,
// an unknown mapping is empty, and a missing key has a positive code.
func TestFluxDialect(t *testing.T) {
	ctx := testenv.Watchdog(t)
	c, err := Connect2(ctx, replay(t,
		askForVersion2, "cmd=response_to_init rc=-1\n",
		"cmd=init pmi_version=1 pmi_subversion=1\n", "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n",
		"cmd=get_maxes\n", "cmd=maxes rc=0 kvsname_max=64 keylen_max=64 vallen_max=1024\n",
		"cmd=get_my_kvsname\n", "cmd=my_kvsname rc=0 kvsname=ƒ2Ab\n",
		"cmd=get kvsname=ƒ2Ab key=PMI_process_mapping\n", "cmd=get_result rc=0 value=\n",
		"cmd=put kvsname=ƒ2Ab key=k value=v\n", "cmd=put_result rc=0\n",
		"cmd=barrier_in\n", "cmd=barrier_out rc=0\n",
		"cmd=get kvsname=ƒ2Ab key=absent\n", "cmd=get_result rc=4\n",
		"cmd=abort exitcode=7\n", "\n",
	), "1.0", 0)
	require.NoError(t, err)
	mapping, err := c.Attribute(ctx, "PMI_process_mapping")
	require.NoError(t, err)
	assert.Empty(t, mapping)
	require.NoError(t, c.Put(ctx, "k", "v"))
	require.NoError(t, c.Barrier(ctx))
	_, found, err := c.Get(ctx, "absent")
	require.NoError(t, err)
	assert.False(t, found)
	c.Abort(7)
}

func TestVersion2Refusals(t *testing.T) {
	for reply, want := range map[string]string{
		"":                          "lost the connection",
		"999999":                    "no length up to 4096",
		"-1    ":                    "no length",
		"20    cmd=":                "lost the connection",
		frame2("rc=0;"):             "no command",
		frame2("cmd=x;value=hush"):  "unfinished field",
		frame2("cmd=kvs-response;"): "in place of fullinit-response",
		frame2("cmd=fullinit-response;rc=3;errmsg=a;;b;"): `refused cmd=fullinit: "a;b"`,
	} {
		_, err := Connect2(testenv.Watchdog(t), replay(t,
			askForVersion2, "cmd=response_to_init rc=0 pmi_version=2 pmi_subversion=0\n",
			"51    cmd=fullinit;pmijobid=1.0;pmirank=2;threaded=FALSE;", reply,
		), "1.0", 2)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hush")
	}
}

func TestBadAnswersToAnID(t *testing.T) {
	for reply, want := range map[string]string{
		"cmd=initack\n":       "greeting the launcher: EOF",
		"HTTP/1.1 400 What\n": "no command",
		"cmd=initack\ncmd=set size=2\ncmd=set rank=2\ncmd=set debug=0\n": `rank "2" of "2"`,
	} {
		_, _, _, err := ConnectByID(testenv.Watchdog(t), replay(t, "cmd=initack pmiid=2\n", reply), 2)
		require.ErrorContains(t, err, want)
	}
}

func TestSilentLauncherYieldsToTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(testenv.Watchdog(t))
	ours, launcher := net.Pipe()
	go func() {
		_, _ = newReader(launcher).next()
		cancel()
	}()
	_, err := Connect2(ctx, ours, "1.0", 0)
	require.ErrorIs(t, err, context.Canceled)
}

// FuzzVersion2 checks that each field that was read can be written out and read back.
func FuzzVersion2(f *testing.F) {
	f.Add(frame2("cmd=kvs-get-response;rc=0;found=TRUE;value=a;;b=c;;;"))
	f.Fuzz(func(t *testing.T, stream string) {
		m, err := newReader(strings.NewReader(stream)).next2()
		if err != nil {
			return
		}
		require.NotEmpty(t, m["cmd"])
		for _, value := range m {
			text := frame2("cmd=x;value=" + strings.ReplaceAll(value, ";", ";;") + ";")
			again, err := parse2(text[lengthColumns:])
			require.NoError(t, err)
			require.Equal(t, value, again["value"])
		}
	})
}
