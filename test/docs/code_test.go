package docs_test

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/volley/volley/internal/testing/testenv"
)

// scope is all that a block may use without declaring it, unless it is a whole file.
const scope = `package snippet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"syscall"
	"time"

	"` + module + `"
	"` + module + `/service"
	"` + module + `/volleynet"
)

var (
	ctx   context.Context
	p     *volley.Process
	world *volley.Comm
	buf   []byte
	err   error

	server *service.Server
	client *service.Client

	_ = []any{errors.Is, fmt.Print, http.Serve, os.Exit, syscall.Exit, time.Now, volleynet.Dial}
)
`

var packageClause = regexp.MustCompile(`(?m)^package \w+`)

// source makes a file of a block, which may be a whole file, functions, or statements of a function that
// returns an error. The compiler reports positions in the page.
func source(page string, b block) string {
	code := fmt.Sprintf("//line %s:%d\n%s", page, b.line, b.code)
	if packageClause.MatchString(code) {
		return packageClause.ReplaceAllString(code, "package snippet") // a main package would be linked
	}
	if _, err := parser.ParseFile(token.NewFileSet(), "", scope+code, 0); err == nil {
		return scope + code
	}
	function := scope + "func _() error {\n" + code
	return function + uses(function+"}") + "return nil\n}\n"
}

// uses returns a statement for each variable that the last function declares at its top level, since
// a fragment may well end before it has used them.
func uses(text string) string {
	file, err := parser.ParseFile(token.NewFileSet(), "", text, 0)
	if err != nil {
		return "" // the compiler will say why
	}
	var statements strings.Builder
	for _, statement := range file.Decls[len(file.Decls)-1].(*ast.FuncDecl).Body.List {
		if assignment, ok := statement.(*ast.AssignStmt); ok && assignment.Tok == token.DEFINE {
			for _, left := range assignment.Lhs {
				if name, ok := left.(*ast.Ident); ok && name.Name != "_" {
					fmt.Fprintf(&statements, "_ = %s\n", name)
				}
			}
		}
	}
	return statements.String()
}

// compile builds each Go block as a package, all at once. An overlay puts them in this module, and
// leaves the checkout alone.
func compile(t *testing.T, pages map[string]string) (output string, err error) {
	t.Helper()
	here, err := os.Getwd()
	require.NoError(t, err)
	scratch := t.TempDir()
	overlayPath := filepath.Join(scratch, "overlay.json")
	args, overlay := []string{"build", "-overlay", overlayPath}, map[string]string{}
	for name, page := range pages {
		_, blocks := split(page)
		for _, b := range blocks {
			if b.language != "go" {
				continue
			}
			pkg := fmt.Sprintf("%s-%d", strings.ReplaceAll(name, "/", "-"), b.line)
			file := filepath.Join(scratch, pkg)
			require.NoError(t, os.WriteFile(file, []byte(source(path.Join("..", root, name), b)), 0o600))
			args, overlay[filepath.Join(here, pkg, "block.go")] = append(args, "./"+pkg), file
		}
	}
	require.NotEmpty(t, overlay, "no page has Go code")
	encoded, err := json.Marshal(map[string]map[string]string{"Replace": overlay})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlayPath, encoded, 0o600))
	said, err := exec.CommandContext(t.Context(), testenv.Command(t, "go"), args...).CombinedOutput()
	return string(said), err
}

func TestCodeCompiles(t *testing.T) {
	if output, err := compile(t, files(t, ".md")); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestWrongCodeIsFound(t *testing.T) {
	output, err := compile(t, map[string]string{
		"statements.md": "Text\n```go\nrank := world.Rank()\nworld.Shout(rank)\n```\n",
		"function.md":   "```go\nfunc f() int { return volley.ErrClosed }\n```\n",
		"file.md":       "```go\npackage main\n\nfunc main() { fmt.Println() }\n```\n",
		"syntax.md":     "```go\nworld.Send(ctx, ...)\n```\n",
		"sound.md":      "```go\nrank := world.Rank()\n```\n```sh\nnot Go\n```\n",
	})
	require.Error(t, err)
	for _, position := range []string{"statements.md:4:", "function.md:2:", "file.md:4:", "syntax.md:2:"} {
		assert.Contains(t, output, position)
	}
	assert.NotContains(t, output, "sound.md")
}
