package bench

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/volley/volley/internal/param"
	"github.com/volley/volley/service"
)

// The variables and the limits are those of a rendezvous's secret.
var secretEnv, secretFileEnv = param.Reserve("secret"), param.Reserve("secret_file")

const minSecret, maxSecret = 16, 4096

// secretOptions returns the secret from the environment, which only a path can do without. No error holds the secret.
func secretOptions(address string) ([]service.Option, error) {
	secret, path := strings.TrimSpace(os.Getenv(secretEnv)), strings.TrimSpace(os.Getenv(secretFileEnv))
	switch {
	case secret != "" && path != "":
		return nil, fmt.Errorf("the secret comes from %s or %s, and both are set", secretEnv, secretFileEnv)
	case path != "":
		text, err := readStart(path, maxSecret+1)
		if err != nil { // the path is left out, in case the secret was given in its place
			return nil, fmt.Errorf("cannot read the file that %s names: %w", secretFileEnv, errors.Unwrap(err))
		}
		secret = text
		if len(text) <= maxSecret {
			secret = strings.TrimSpace(text)
		}
	case secret == "" && strings.HasPrefix(address, "unix:"):
		return nil, nil
	case secret == "":
		return nil, fmt.Errorf("want unix:PATH, or HOST:PORT and the same secret at both ends, in %s or in the file that %s names",
			secretEnv, secretFileEnv)
	}
	if len(secret) < minSecret || len(secret) > maxSecret {
		return nil, fmt.Errorf("the secret must have %d to %d bytes; `openssl rand -hex 32` makes one", minSecret, maxSecret)
	}
	return []service.Option{service.WithSecret([]byte(secret))}, nil
}

func readStart(path string, limit int64) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, limit))
	return string(text), err
}
