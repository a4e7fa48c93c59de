package service

import (
	"io/fs"
	"net"
	"strconv"
	"strings"
	"unicode"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/oob/inet"
	"github.com/volley/volley/internal/sys"
)

// An address is a network and a place in it, as package net has them.
type address struct{ network, place string }

const pathPrefix = "unix:"

func (a address) String() string {
	if a.network == "unix" {
		return pathPrefix + a.place
	}
	return a.place
}

// parseAddress also checks that the options are good, and enough for the address.
func parseAddress(text string, o *options) (address, error) {
	path, isPath := strings.CutPrefix(text, pathPrefix)
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case o.err != nil:
		return address{}, o.err
	case isPath && (path == "" || path[0] == '@' || strings.ContainsRune(path, 0)):
		return address{}, core.Invalidf("want the path of a file after %q", pathPrefix)
	case isPath && len(path) > sys.MaxSocketPath:
		return address{}, core.Invalidf("a socket's path has at most %d bytes, not %d", sys.MaxSocketPath, len(path))
	case isPath:
		return address{"unix", path}, nil
	case err != nil || strings.ContainsFunc(text, unicode.IsSpace) || strings.Contains(text, "/"):
		return address{}, core.Invalidf(`an address is "host:port" or "unix:PATH"`)
	case !o.authenticates():
		return address{}, core.Invalidf("an address with a port needs WithSecret or WithTLS")
	}
	return address{"tcp", text}, nil
}

// listen needs no lock. It also returns the address with its port filled in.
func (a address) listen(o *options) (net.Listener, address, error) {
	if a.network == "unix" {
		mode := fs.FileMode(0o600)
		if o.authenticates() {
			mode = 0o666
		}
		listener, err := listenAtPath(a.place, mode)
		return listener, a, err
	}
	listener, err := inet.ListenTCP(a.place)
	if err != nil {
		return nil, a, err
	}
	host, _, _ := net.SplitHostPort(a.place)
	return listener, address{a.network, net.JoinHostPort(host, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))}, nil
}
