package docs_test

import (
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	codeSpan    = regexp.MustCompile("`[^`]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]*)[^)]*\)`)
	heading     = regexp.MustCompile(`^#{1,6} +(.*\S)`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
)

// anchors returns the names that GitHub gives a page's headings.
func anchors(page string) (names []string) {
	prose, _ := split(page)
	seen := map[string]int{}
	for _, line := range prose {
		if match := heading.FindStringSubmatch(line); match != nil {
			name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
			seen[name]++
			if seen[name] > 1 {
				name = fmt.Sprintf("%s-%d", name, seen[name]-1)
			}
			names = append(names, name)
		}
	}
	return names
}

// A reference is a relative link. Its file is a path from the root.
type reference struct {
	line         int
	file, anchor string
}

func references(name, page string) (found []reference) {
	prose, _ := split(page)
	for i, line := range prose {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(line, ""), -1) {
			switch file, anchor, _ := strings.Cut(match[1], "#"); {
			case file == "":
				found = append(found, reference{i + 1, name, anchor})
			case !strings.Contains(file, "://"):
				found = append(found, reference{i + 1, path.Join(path.Dir(name), file), anchor})
			}
		}
	}
	return found
}

func brokenLinks(pages map[string]string) (faults []string) {
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		for _, r := range references(name, pages[name]) {
			target, isPage := pages[r.file]
			if _, err := os.Stat(inCheckout(r.file)); !isPage && err != nil {
				faults = append(faults, fmt.Sprintf("%s:%d: there is no %s", name, r.line, r.file))
			} else if r.anchor != "" && !slices.Contains(anchors(target), r.anchor) {
				faults = append(faults, fmt.Sprintf("%s:%d: %s has no heading #%s", name, r.line, r.file, r.anchor))
			}
		}
	}
	return faults
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, fault := range brokenLinks(files(t, ".md")) {
		t.Error(fault)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	assert.Equal(t, []string{
		"docs/a.md:3: there is no docs/gone.md",
		"docs/a.md:3: docs/a.md has no heading #nowhere",
		"docs/a.md:4: b.md has no heading #comment",
	}, brokenLinks(map[string]string{
		"docs/a.md": "# A\n[here](#a) [file](../go.mod) [web](https://example.com/x) [again](../b.md#b-1) `f[T](x)`\n" +
			"[file](gone.md) [heading](#nowhere)\n[in code](../b.md#comment) [marks](../b.md#run-1000-ranks)\n",
		"b.md": "# B\n## B\n## `run` 1,000 ranks\n```sh\n# comment\n```\n",
	}))
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := files(t, ".md")
	listed := references("README.md", pages["README.md"])
	for name := range pages {
		if path.Dir(name) == "docs" && !slices.ContainsFunc(listed, func(r reference) bool { return r.file == name }) {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}
