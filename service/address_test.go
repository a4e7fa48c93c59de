package service

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley"
	"github.com/volley/volley/internal/sys"
)

func TestBadAddressesAndOptions(t *testing.T) {
	r := onOne(t)
	for want, c := range map[string]struct {
		address string
		opts    []Option
	}{
		"needs WithSecret":   {"127.0.0.1:7", nil},
		`"host:port" or`:     {"/run/orders.sock", []Option{secret}},
		`is "host:port"`:     {"http://localhost:80", []Option{secret}},
		`or "unix:PATH"`:     {"localhost:70000", []Option{secret}},
		"an address is":      {"", nil},
		"want the path":      {"unix:", nil},
		"the path of a file": {"unix:@abstract", nil},
		"path has at most":   {"unix:/" + strings.Repeat("p", 200), nil},
		"at least 16 bytes":  {r.address, []Option{WithSecret([]byte("short"))}},
		"16 bytes, not 0":    {r.address, []Option{WithSecret(nil)}},
		"-1 is negative":     {r.address, []Option{WithMaxMessage(-1)}},
		"the config is nil":  {r.address, []Option{WithTLS(nil)}},
	} {
		_, err := NewServer(r.serving, c.opts...).Listen(c.address)
		isOpError(t, err, volley.ErrInvalid)
		assert.ErrorContains(t, err, want)
		_, err = Dial(r.ctx, r.calling, c.address, c.opts...)
		isOpError(t, err, volley.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
	_, err := Dial(r.ctx, newProcess(t, volley.WithParam("btl", "self")), r.address)
	assert.ErrorContains(t, err, "needs shm, verbs or tcp")
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"unix:/a", "unix:80", "[::1]:80", ":0", "a:b:c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		o := newOptions([]Option{secret})
		if a, err := parseAddress(text, &o); err == nil {
			assert.Equal(t, text, a.String())
		} else {
			assert.ErrorIs(t, err, volley.ErrInvalid)
		}
	})
}

func TestAPortOnlyIntroduces(t *testing.T) {
	onEach(t, func(r *rig) {
		r.address = "localhost:0"
		c := r.connect()
		assert.Regexp(r, `^localhost:[1-9]\d*$`, r.address)
		assert.Equal(r, r.btl, c.Transport())
		r.echoes(c, 100<<10)
		_, err := r.newServer().Listen(r.address)
		isOpError(r, err, syscall.EADDRINUSE)

		port := r.address
		r.address = newPath(r)
		r.echoes(r.connect(), 8)
		require.NoError(r, r.server.Shutdown(r.ctx))
		r.address = port
		r.listen(r.newServer())
		r.echoes(c, 8)
	}, secret)
}

func TestAPathsMode(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o027))
	for want, opts := range map[fs.FileMode][]Option{0o600: nil, 0o666: {secret}} {
		r := onOne(t, opts...)
		r.listen(r.server)
		entries, err := os.ReadDir(filepath.Dir(strings.TrimPrefix(r.address, pathPrefix)))
		require.NoError(t, err)
		require.Len(t, entries, 1)
		file, err := entries[0].Info()
		require.NoError(t, err)
		assert.Equal(t, fs.ModeSocket|want, file.Mode())
	}
}

func TestListenRemovesNoOtherFile(t *testing.T) {
	r := onOne(t)
	path := strings.TrimPrefix(r.address, pathPrefix)
	for _, name := range []string{path, path + ".lock"} {
		require.NoError(t, os.WriteFile(name, []byte("data"), 0o600))
	}
	_, err := r.server.Listen(r.address)
	isOpError(t, err, volley.ErrInvalid)
	assert.FileExists(t, path)
	assert.FileExists(t, path+".lock")
	_, err = r.server.Listen(r.address + "/below")
	isOpError(t, err, syscall.ENOTDIR)
}

func TestOneOfManySuccessorsTakesOverAStalePath(t *testing.T) {
	path := strings.TrimPrefix(newPath(t), pathPrefix)
	for range 50 {
		dead, err := sys.ListenUnix(path, 0o600)
		require.NoError(t, err)
		dead.Close()
		winners := make(chan net.Listener, 4)
		var successors sync.WaitGroup
		for range cap(winners) {
			successors.Go(func() {
				if listener, err := listenAtPath(path, 0o600); err == nil {
					winners <- listener
				} else {
					assert.ErrorIs(t, err, syscall.EADDRINUSE)
				}
			})
		}
		successors.Wait()
		require.Len(t, winners, 1)
		(<-winners).Close()
	}
}
