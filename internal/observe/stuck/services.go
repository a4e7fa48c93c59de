package stuck

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/volley/volley/internal/core"
	"github.com/volley/volley/internal/plain"
)

// describeServices has a line for each server and client, and for each method and connection that has calls in flight, and
// each subscriber that holds a topic back.
func describeServices(services core.Services) []string {
	var ends, pending list[string]
	for _, s := range services.Servers {
		at := "is shutting down, or has yet to listen"
		if s.Addresses != nil {
			at = "serves at " + strings.Join(s.Addresses, " and ")
		}
		ends.add(fmt.Sprintf("%s; clients: %d", at, len(s.Clients)))
		for _, name := range slices.Sorted(maps.Keys(s.Methods)) {
			if n := s.Methods[name].Pending; n > 0 {
				pending.add(fmt.Sprintf("has not answered calls of %q: %d", name, n))
			}
		}
		for _, name := range slices.Sorted(maps.Keys(s.Topics)) {
			for _, client := range s.Topics[name].HeldBackBy {
				pending.add(fmt.Sprintf("waits for its client %s to read the topic %q", client, name))
			}
		}
		for _, c := range s.Clients {
			if c.Calls > 0 {
				pending.add(fmt.Sprintf("owes answers to its client %s, %s: %d", c.Address, over(c.Transport), c.Calls))
			}
		}
	}
	for _, c := range services.Clients {
		line := fmt.Sprintf("is a client of %s, %s; calls that wait: %d", c.Address, over(c.Transport), c.Total.Pending)
		if c.Obstacle != "" {
			line += "; " + c.Obstacle
		}
		ends.add(line)
	}
	return slices.Concat(ends.lines(plain.Text, "servers and clients"), pending.lines(plain.Text, "methods and clients with calls"))
}

func over(transport string) string {
	if transport == "" {
		return "with no connection"
	}
	return "over " + transport
}
