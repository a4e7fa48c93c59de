//go:build ucx && linux

package fabrics

func init() { Built = append(Built, Of("ucx")...) }
