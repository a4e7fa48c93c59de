// Package cable records what crosses a test's own network, and searches it for secrets.
package cable
