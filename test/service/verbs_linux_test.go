//go:build verbs

package service_test

import "github.com/volley/volley/internal/testing/rxe"

func init() {
	if rxe.Ports() != nil {
		routes = append(routes, route{"verbs", "port"})
	}
}
