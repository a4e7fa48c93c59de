package registry

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/volley/volley/internal/oob/inet"
)

const (
	scheme     = "volley://"
	secretSize = 32
	maxURIFile = 4096
)

// A URI locates a listening hub. Its text is volley://SECRET@RECORD, with both parts in base64.
type URI struct {
	secret []byte
	record inet.Record
}

// String gives the addresses alone, so that printing a URI shows no secret.
func (u URI) String() string {
	return strings.Trim(fmt.Sprint(u.record.Addresses), "[]")
}

// Reveal returns the text that [Resolve] takes.
func (u URI) Reveal() string {
	return scheme + base64.RawURLEncoding.EncodeToString(u.secret) + "@" + base64.RawURLEncoding.EncodeToString(u.record.Encode())
}

// leavesHost reports whether u has an address that another host can reach.
func (u URI) leavesHost() bool {
	return slices.ContainsFunc(u.record.Addresses, func(a inet.Address) bool { return !a.Addr().IsLoopback() })
}

var secrets = regexp.MustCompile(`(?i)` + scheme + `[\w-]+`)

// Redact takes the secret out of each URI in text, such as an error that quotes an argument.
func Redact(text string) string { return secrets.ReplaceAllString(text, scheme+"...") }

func cutPrefixFold(text, prefix string) (rest string, found bool) {
	if len(text) < len(prefix) || !strings.EqualFold(text[:len(prefix)], prefix) {
		return text, false
	}
	return text[len(prefix):], true
}

var errNoURI = errors.New("want file:PATH, or the whole URI that `volley server` wrote")

// Resolve reads a URI, or the file that "file:PATH" names. No error holds a secret.
func Resolve(text string) (URI, error) {
	path, isFile := cutPrefixFold(strings.TrimSpace(text), "file:")
	if !isFile {
		return parseURI(text)
	}
	contents, err := readFile(path)
	if err != nil {
		return URI{}, errors.New(Redact(err.Error()))
	}
	u, err := parseURI(contents)
	if err != nil {
		return URI{}, fmt.Errorf("%q does not hold a URI as `volley server` writes it", Redact(path))
	}
	return u, nil
}

func readFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	contents, err := io.ReadAll(io.LimitReader(file, maxURIFile))
	return string(contents), err
}

func parseURI(text string) (URI, error) {
	text, found := cutPrefixFold(strings.TrimSpace(text), scheme)
	secretText, recordText, _ := strings.Cut(text, "@")
	secret, secretErr := base64.RawURLEncoding.DecodeString(secretText)
	encoded, encodingErr := base64.RawURLEncoding.DecodeString(recordText)
	record, recordErr := inet.ParseRecord(encoded)
	if !found || len(secret) != secretSize || errors.Join(secretErr, encodingErr, recordErr) != nil {
		return URI{}, errNoURI
	}
	return URI{secret, record}, nil
}

// WriteFile atomically replaces path with a file that holds u, and that only its owner can read. remove deletes the
// file, unless another server has replaced it since.
func (u URI) WriteFile(path string) (remove func(), err error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it exists, and is no regular file")
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".volley-uri-")
	if err != nil {
		return nil, errors.Unwrap(err) // without the temporary name
	}
	contents := u.Reveal() + "\n"
	_, err = file.WriteString(contents)
	err = errors.Join(err, file.Close())
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()))
	}
	return func() {
		if now, _ := readFile(path); now == contents {
			_ = os.Remove(path) // a stale file is harmless
		}
	}, nil
}
