package hostfile

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

// Names become arguments of ssh, which may put them in a ProxyCommand. So none starts with a dash,
// or has anything that a shell would read.
var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

// isPlainName checks the length outside the pattern, since a counted repetition takes milliseconds to compile at every
// start.
func isPlainName(text string) bool { return len(text) <= 253 && plainName.MatchString(text) }

// setHost reads [user@]host[:slots].
func (e *Entry) setHost(word string) error {
	if user, rest, found := strings.Cut(word, "@"); found {
		if strings.Contains(rest, "@") {
			return fmt.Errorf("%.80q has more than one @", word)
		}
		if err := e.setUser(user); err != nil {
			return err
		}
		word = rest
	}
	var count string
	var counted bool
	switch {
	case strings.HasPrefix(word, "["):
		address, rest, closed := strings.Cut(word[1:], "]")
		count, counted = strings.CutPrefix(rest, ":")
		if !closed || !counted && rest != "" {
			return fmt.Errorf("%.80q is not [address] or [address]:slots", word)
		}
		if err := e.setAddress(address); err != nil {
			return err
		}
	case strings.Count(word, ":") > 1:
		return e.setBareAddress(word)
	default:
		e.Name, count, counted = strings.Cut(word, ":")
		if !isPlainName(e.Name) {
			return fmt.Errorf("%.80q is not a host's name", e.Name)
		}
	}
	if counted {
		return setCount(&e.Slots, "slots", count)
	}
	return nil
}

// setBareAddress refuses an IPv6 address whose last group could as well be a count of slots.
func (e *Entry) setBareAddress(word string) error {
	colon := strings.LastIndexByte(word, ':')
	shorter, last := word[:colon], word[colon+1:]
	_, addressErr := netip.ParseAddr(shorter)
	_, countErr := strconv.ParseUint(last, 10, 31)
	if addressErr == nil && countErr == nil && e.Slots == 0 {
		return fmt.Errorf("%.80q is ambiguous: write %.80q or %.80q", word, "["+word+"]", "["+shorter+"]:"+last)
	}
	return e.setAddress(word)
}

func (e *Entry) setAddress(text string) error {
	address, err := netip.ParseAddr(text)
	switch {
	case err != nil || address.Zone() != "" && !isPlainName(address.Zone()):
		return fmt.Errorf("%.80q is not an address", text)
	case address.Is6() && address.IsLinkLocalUnicast() && address.Zone() == "":
		return fmt.Errorf("the link-local address %s needs a zone, as in [%[1]s%%eth0]", address)
	}
	e.Name = address.String()
	return nil
}

func (e *Entry) setUser(user string) error {
	switch {
	case e.User != "":
		return errors.New("the user is given twice")
	case !isPlainName(user):
		return fmt.Errorf("%.80q is not a user's name", user)
	}
	e.User = user
	return nil
}

func setCount(to *int, what, text string) (err error) {
	if *to != 0 {
		return fmt.Errorf("%s is given twice", what)
	}
	*to, err = strconv.Atoi(text)
	if err != nil || *to < 1 || *to > MaxSlots {
		return fmt.Errorf("%s is %.40q, not a number from 1 to %d", what, text, MaxSlots)
	}
	return nil
}
