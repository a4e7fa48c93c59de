package hostfile

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// A draft is an entry that is being read. Its name may still hold ranges.
type draft struct {
	Entry
	counted bool // Slots was given
}

// isPlainName reports whether text is safe as an argument of ssh, which may put it in a ProxyCommand. So it does not
// start with a dash, and has nothing that a shell would read.
func isPlainName(text string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
	return text != "" && len(text) <= maxName && text[0] != '-' && text[0] != '.' && strings.Trim(text, allowed) == ""
}

const maxName = 253

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

func checkName(name string) error {
	if !isPlainName(name) {
		return fmt.Errorf("%.80q is not a host's name", name)
	}
	return nil
}

func (d *draft) set(setting string) (err error) {
	key, value, _ := strings.Cut(setting, "=")
	switch strings.ReplaceAll(strings.ToLower(key), "-", "_") {
	case "slots", "cpu", "count":
		return d.setSlots(value)
	case "max_slots", "slots_max":
		if d.MaxSlots != 0 {
			return errors.New("max_slots is given twice")
		}
		d.MaxSlots, err = parseCount("max_slots", value, 1)
		return err
	case "user", "username":
		return d.setUser(value)
	case "ifhn":
		return errors.New("ifhn is not read: use --param tcp_if")
	case "binding":
		return errors.New("binding is not read: use --bind-to")
	case "port":
		return errors.New("port is not read: use ssh's configuration, or --launch-agent")
	}
	return fmt.Errorf("unexpected %.80q", setting)
}

// setHost reads [user@]host[:slots].
func (d *draft) setHost(word string) error {
	if user, rest, found := strings.Cut(word, "@"); found {
		if strings.Contains(rest, "@") {
			return fmt.Errorf("%.80q has more than one @", word)
		}
		if err := d.setUser(user); err != nil {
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
		if err := d.setAddress(address); err != nil {
			return err
		}
	case strings.Count(word, ":") > 1:
		return d.setBareAddress(word)
	default:
		d.Name, count, counted = strings.Cut(word, ":")
		if err := checkName(d.Name); err != nil && !strings.Contains(d.Name, "[") { // expand checks a range's names
			return err
		}
	}
	if counted {
		return d.setSlots(count)
	}
	return nil
}

// setBareAddress refuses an IPv6 address whose last group could as well be a count of slots.
func (d *draft) setBareAddress(word string) error {
	colon := strings.LastIndexByte(word, ':')
	shorter, last := word[:colon], word[colon+1:]
	_, addressErr := netip.ParseAddr(shorter)
	_, countErr := strconv.ParseUint(last, 10, 31)
	if addressErr == nil && countErr == nil && !d.counted {
		return fmt.Errorf("%.80q is ambiguous: write %.80q or %.80q", word, "["+word+"]", "["+shorter+"]:"+last)
	}
	return d.setAddress(word)
}

func (d *draft) setAddress(text string) error {
	address, err := netip.ParseAddr(text)
	switch {
	case err != nil || address.Zone() != "" && !isPlainName(address.Zone()):
		return fmt.Errorf("%.80q is not an address", text)
	case address.Is6() && address.IsLinkLocalUnicast() && address.Zone() == "":
		return fmt.Errorf("the link-local address %s needs a zone, as in [%[1]s%%eth0]", address)
	}
	d.Name = address.String()
	return nil
}

func (d *draft) setUser(user string) error {
	switch {
	case d.User != "":
		return errors.New("the user is given twice")
	case !isPlainName(user):
		return fmt.Errorf("%.80q is not a user's name", user)
	}
	d.User = user
	return nil
}

func (d *draft) setSlots(text string) (err error) {
	if d.counted {
		return errors.New("slots is given twice")
	}
	d.counted = true
	d.Slots, err = parseCount("slots", text, 0)
	return err
}

func parseCount(what, text string, least int) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < least || count > MaxSlots {
		return 0, fmt.Errorf("%s is %.40q, not a number from %d to %d", what, text, least, MaxSlots)
	}
	return count, nil
}
