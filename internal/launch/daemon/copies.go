package daemon

import (
	"os"
	"path/filepath"
	"strings"
)

// CopiesPrefix starts the name of the temporary directory that holds a host's copies of volley and of the programs.
const CopiesPrefix = "volley."

// RemoveCopies removes the temporary directory that this binary was copied to. Each of a host's processes does so as it
// ends, since any of the others may have been killed.
func RemoveCopies() {
	self, err := os.Executable()
	if dir := filepath.Dir(self); err == nil && strings.HasPrefix(filepath.Base(dir), CopiesPrefix) {
		_ = os.RemoveAll(dir) // nobody is left to tell
	}
}
