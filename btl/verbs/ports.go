//go:build verbs && linux && cgo

package verbs

// Ports names those that Open found usable, as device:number.
func (t *transport) Ports() (names []string) {
	for _, p := range t.ports {
		names = append(names, p.Name)
	}
	return names
}
