package surface_test

import (
	"fmt"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/volley/volley"

// unpromised is the sentence by which the first paragraph of a package's doc comment takes it out of the surface.
const unpromised = "The package is volley's own, and may change."

func isUnpromised(t *testing.T, path string) bool {
	files, err := filepath.Glob(filepath.Join("../..", strings.TrimPrefix(path, module), "*.go"))
	require.NoError(t, err)
	return strings.Contains(path+"/", "/internal/") || slices.ContainsFunc(files, func(name string) bool {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.PackageClauseOnly|parser.ParseComments)
		require.NoError(t, err)
		first, _, _ := strings.Cut(file.Doc.Text(), "\n\n")
		return strings.Contains(strings.ReplaceAll(first, "\n", " "), unpromised)
	})
}

// exportedNames describes every package that programs and extensions may rely on.
func exportedNames(t *testing.T) []string {
	list := func(args ...string) []string {
		out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
		require.NoError(t, err)
		return strings.Fields(string(out))
	}
	public := slices.DeleteFunc(
		list("-e", "-tags", "verbs,pmix,ofi,ucx", "-f", `{{if and (or .GoFiles .CgoFiles) (ne .Name "main")}}{{.ImportPath}}{{end}}`, module+"/..."),
		func(path string) bool { return isUnpromised(t, path) })
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(list("-export", "-f", "{{.Export}}", path)[0])
	})

	var lines []string
	for _, path := range public {
		pkg, err := imports.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				lines = append(lines, describe(object)...)
			}
		}
	}
	return lines
}

func packageName(pkg *types.Package) string { return pkg.Name() }

// spell leaves out the names of parameters, on which no program can depend.
func spell(t types.Type) string {
	if s, ok := t.(*types.Signature); ok {
		spellAll := func(vars *types.Tuple) (all []string) {
			for v := range vars.Variables() {
				all = append(all, spell(v.Type()))
			}
			return all
		}
		params := spellAll(s.Params())
		if s.Variadic() {
			params[len(params)-1] = "..." + strings.TrimPrefix(params[len(params)-1], "[]")
		}
		return fmt.Sprintf("func%s(%s) (%s)", spellTypeParams(s.TypeParams()), strings.Join(params, ", "), strings.Join(spellAll(s.Results()), ", "))
	}
	return types.TypeString(t, packageName)
}

func spellTypeParams(params *types.TypeParamList) (text string) {
	for p := range params.TypeParams() {
		text += fmt.Sprintf("[%s %s]", p, spell(p.Constraint()))
	}
	return text
}

func describe(object types.Object) []string {
	name := object.Pkg().Name() + "." + object.Name()
	switch o := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s: const %s = %s", name, spell(o.Type()), o.Val().ExactString())}
	case *types.Var:
		return []string{name + ": var " + spell(o.Type())}
	case *types.TypeName:
		return describeType(name, types.Unalias(o.Type()))
	}
	return []string{name + ": " + spell(object.Type())}
}

// describeType follows aliases into internal packages. An interface takes one line, since a new method would
// break those who implement it.
func describeType(name string, t types.Type) (lines []string) {
	kind := "type"
	if named, ok := t.(*types.Named); ok {
		kind += spellTypeParams(named.TypeParams())
	}
	switch u := t.Underlying().(type) {
	case *types.Interface:
		if !u.IsMethodSet() {
			return []string{fmt.Sprintf("%s: %s %s", name, kind, spell(u))}
		}
		var methods []string
		for m := range u.Methods() {
			methods = append(methods, m.Name()+" "+spell(m.Type()))
		}
		return []string{fmt.Sprintf("%s: %s interface { %s }", name, kind, strings.Join(methods, "; "))}
	case *types.Struct:
		lines = append(lines, fmt.Sprintf("%s: %s struct", name, kind))
		if types.Comparable(t) {
			lines = append(lines, name+": comparable")
		}
		for field := range u.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("%s.%s: field %s", name, field.Name(), spell(field.Type())))
			}
		}
	default:
		lines = append(lines, fmt.Sprintf("%s: %s %s", name, kind, spell(u)))
	}
	onValue := types.NewMethodSet(t)
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		receiver := "pointer"
		if onValue.Lookup(m.Obj().Pkg(), m.Obj().Name()) != nil {
			receiver = "value"
		}
		if m.Obj().Exported() {
			lines = append(lines, fmt.Sprintf("%s.%s: %s method %s", name, m.Obj().Name(), receiver, spell(m.Type())))
		}
	}
	return lines
}
