//go:build ofi && linux

package fabrics

func init() { Built = append(Built, "ofi") }
