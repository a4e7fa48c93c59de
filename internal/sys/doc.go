// Package sys holds what depends on the operating system or on package unsafe, so that the layers
// above are ordinary Go.
package sys
