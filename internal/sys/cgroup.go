package sys

import (
	"io/fs"
	"path"
	"slices"
	"strings"
)

// ReadText returns a file's text without the white space around it, or "" if it cannot be read.
func ReadText(root fs.FS, name ...string) string {
	text, _ := fs.ReadFile(root, path.Join(name...))
	return strings.TrimSpace(string(text))
}

// Cgroups returns the directories of this process's cgroup and its ancestors, under the file system root. controller
// names a hierarchy of version 1, such as "cpu", or is "" for that of version 2.
func Cgroups(root fs.FS, controller string) (dirs []string) {
	top := path.Join("sys/fs/cgroup", controller)
	for line := range strings.Lines(ReadText(root, "proc/self/cgroup")) {
		_, line, _ = strings.Cut(strings.TrimSpace(line), ":")
		names, group, _ := strings.Cut(line, ":")
		if slices.Contains(strings.Split(names, ","), controller) {
			for dir := path.Join(top, group); strings.HasPrefix(dir, top); dir = path.Dir(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
}
