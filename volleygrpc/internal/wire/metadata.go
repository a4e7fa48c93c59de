package wire

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/metadata"
)

const (
	// MaxMetadata limits a request's metadata, a header and a trailer, each by itself.
	MaxMetadata = 64 << 10
	// pairOverhead is what a pair counts besides its key and value, as in HTTP/2. It bounds the number of pairs.
	pairOverhead = 32
)

// CheckMetadata has gRPC's rule for what a program may send: a value is printable ASCII, unless its key ends in "-bin".
func CheckMetadata(md metadata.MD) error {
	for key, values := range md {
		if err := checkKey(key); err != nil {
			return err
		}
		for _, value := range values {
			if !isBinary(key) && !isPrintable(value) {
				return fmt.Errorf("a value of the metadata key %q is not printable ASCII, and the key does not end in -bin", key)
			}
		}
	}
	return nil
}

func checkKey(key string) error {
	if !isKey(key) && !isReserved(key) {
		return fmt.Errorf("the metadata key %q is not one or more of 0-9, a-z, '-', '_' and '.'", key)
	}
	return nil
}

func isKey(key string) bool {
	for i := range len(key) {
		if c := key[i]; (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.' {
			return false
		}
	}
	return key != ""
}

// isReserved reports whether gRPC keeps key for itself, and drops it from a program's metadata.
func isReserved(key string) bool {
	switch key {
	case "content-type", "te", "user-agent", "grpc-encoding", "grpc-message", "grpc-message-type", "grpc-status", "grpc-timeout":
		return true
	}
	return strings.HasPrefix(key, ":")
}

func isBinary(key string) bool { return strings.HasSuffix(key, "-bin") }

func isPrintable(value string) bool {
	for i := range len(value) {
		if value[i] < ' ' || value[i] > '~' {
			return false
		}
	}
	return true
}

// isFieldValue has HTTP's rule, which is all that grpc-go asks of a trailer or of a peer: no control character but a tab.
func isFieldValue(value string) bool {
	for i := range len(value) {
		if c := value[i]; c < ' ' && c != '\t' || c == 0x7f {
			return false
		}
	}
	return true
}

// appendMetadata writes a key and a value for each pair, and then an empty key.
func appendMetadata(b []byte, md metadata.MD) ([]byte, error) {
	size := 0
	for key, values := range md {
		if isReserved(key) {
			continue
		}
		if err := checkKey(key); err != nil {
			return nil, err
		}
		for _, value := range values {
			size += len(key) + len(value) + pairOverhead
			if size > MaxMetadata {
				return nil, fmt.Errorf("the metadata has more than %d bytes", MaxMetadata)
			}
			if !isBinary(key) && !isFieldValue(value) {
				return nil, fmt.Errorf("a value of the metadata key %q has a control character", key)
			}
			b = appendField(appendField(b, key), value)
		}
	}
	return append(b, 0), nil
}

// metadata measures before it allocates. All keys and values share one string.
func (p *parser) metadata() metadata.MD {
	ahead, pairs := *p, 0
	for size := 0; ; pairs++ {
		key := ahead.field(MaxMetadata)
		if len(key) == 0 {
			break
		}
		size += len(key) + len(ahead.field(MaxMetadata)) + pairOverhead
		if size > MaxMetadata {
			ahead.fail()
		}
	}
	if ahead.err != nil {
		p.fail()
		return nil
	}
	text := string(p.rest[:len(p.rest)-len(ahead.rest)])
	next := func() string {
		length := len(p.field(MaxMetadata))
		end := len(text) - (len(p.rest) - len(ahead.rest))
		return text[end-length : end]
	}
	md, values := make(metadata.MD, pairs), make([]string, pairs)
	for i := range values {
		key := next()
		values[i] = next()
		if !isKey(key) || isReserved(key) || !isBinary(key) && !isFieldValue(values[i]) {
			p.fail()
			return nil
		}
		if earlier := md[key]; earlier != nil {
			md[key] = append(earlier, values[i])
		} else {
			md[key] = values[i : i+1 : i+1]
		}
	}
	*p = ahead
	return md
}
