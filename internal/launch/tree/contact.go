package tree

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
)

// A ticket is what a router is started with. It is an argument, and holds no secret.
type ticket struct {
	Parent []byte   // whoever has the key with this fingerprint may give it orders
	Params []string // those that say where to listen, as variables
	Copied bool     // its binary is in a temporary directory
}

func (t ticket) String() string { return encodeWord(t) }

// A contact is how to dial a router. It prints that after its greeting, and it is no secret either.
type contact struct {
	Key       []byte // its fingerprint
	Stack     []byte // its sys.StackID
	Addresses []netip.AddrPort
	Proven    netip.AddrPort // the one at which it has answered, if any
	SlurmNode string
}

const (
	contactPrefix = "volley router at "
	// maxAddresses keeps a contact within the 1,024 bytes that srun passes on as one line.
	maxAddresses = 8
)

func (c contact) line() string { return contactPrefix + encodeWord(c) + "\n" }

// parseContact reports whether a line is a contact.
func parseContact(line []byte) (c contact, ok bool) {
	word, ok := bytes.CutPrefix(bytes.TrimSpace(line), []byte(contactPrefix))
	return c, ok && decodeWord(string(word), &c) == nil && len(c.Addresses) <= maxAddresses
}

func readContact(from *bufio.Reader) (contact, error) {
	line, err := from.ReadSlice('\n')
	if err != nil {
		return contact{}, err
	}
	c, ok := parseContact(line)
	if !ok {
		return c, fmt.Errorf("its router said %.80q in place of its address", line)
	}
	return c, nil
}

// encodeWord returns text that no shell changes.
func encodeWord(value any) string {
	text, _ := json.Marshal(value) // of plain data
	return base64.RawURLEncoding.EncodeToString(text)
}

func decodeWord(word string, value any) error {
	text, err := base64.RawURLEncoding.DecodeString(word)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
