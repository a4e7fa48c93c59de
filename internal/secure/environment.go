package secure

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/volley/volley/internal/param"
)

// The variables that hold a secret. They are not parameters, whose values are shown.
var (
	EnvSecret     = param.Reserve("secret")
	EnvSecretFile = param.Reserve("secret_file")
)

// MinSecret is the length of the shortest secret that a user may give.
const MinSecret = 16

const maxSecret = 4096

// ErrNoSecret says that neither variable is set.
var ErrNoSecret = fmt.Errorf("the secret needs exactly one of %s and %s", EnvSecret, EnvSecretFile)

// SecretFromEnvironment reads one of them. No error holds the secret.
func SecretFromEnvironment() ([]byte, error) {
	secret, path := strings.TrimSpace(os.Getenv(EnvSecret)), strings.TrimSpace(os.Getenv(EnvSecretFile))
	switch {
	case secret == "" && path == "":
		return nil, ErrNoSecret
	case secret != "" && path != "":
		return nil, errors.New(ErrNoSecret.Error() + ", and both are set")
	case path != "":
		text, err := readStart(path, maxSecret+1)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", EnvSecretFile, err)
		}
		secret = string(text)
		if len(secret) <= maxSecret {
			secret = strings.TrimSpace(secret)
		}
	}
	if len(secret) < MinSecret || len(secret) > maxSecret {
		return nil, fmt.Errorf("the secret in %s or %s must have %d to %d bytes; `openssl rand -hex 32` makes one",
			EnvSecret, EnvSecretFile, MinSecret, maxSecret)
	}
	return []byte(secret), nil
}

// readStart leaves the path out of its errors, in case the secret was given in its place.
func readStart(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}
