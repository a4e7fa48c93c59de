// Package param declares volley's parameters and resolves their values, like Open MPI's MCA variables. Each parameter
// is a package-level variable beside the code that uses it.
package param

import (
	"maps"
	"slices"
	"strings"

	"github.com/volley/volley/internal/core"
)

const envPrefix = "VOLLEY_"

// A Row describes a parameter.
type Row struct {
	Name, Default, Help string
	check               func(text string) error
}

// rows is filled while packages initialise, and only read afterwards.
var rows = map[string]Row{}

// Rows returns every parameter that is linked into the program, sorted by name.
func Rows() []Row {
	return slices.SortedFunc(maps.Values(rows), func(a, b Row) int { return strings.Compare(a.Name, b.Name) })
}

// A Param is a declared parameter whose values have type T.
type Param[T any] struct {
	name  string
	parse func(text string) (T, error)
}

// New declares a parameter. Call it only to initialise a package-level variable. The error from
// parse should say which values are accepted.
func New[T any](name, defaultText, help string, parse func(text string) (T, error)) Param[T] {
	check := func(text string) error {
		_, err := parse(text)
		return err
	}
	if _, taken := rows[name]; taken || check(defaultText) != nil {
		panic("param: " + name + " is declared twice or has a bad default")
	}
	rows[name] = Row{name, defaultText, help, check}
	return Param[T]{name, parse}
}

// Get returns the parameter's value.
func (p Param[T]) Get(v Values) T {
	value, _ := p.parse(v.Text(p.name)) // Resolve and New have checked it
	return value
}

// A Setting is a value that a user gave for a name.
type Setting struct{ Name, Value string }

// EnvName returns the environment variable that sets a parameter.
func EnvName(name string) string { return envPrefix + strings.ToUpper(name) }

// reserved is filled while packages initialise, and only read afterwards.
var reserved = map[string]bool{}

// Reserve returns the name of a VOLLEY_ variable that is not a parameter, and makes [FromEnviron] skip it. Call it only
// to initialise a package-level variable.
func Reserve(name string) string {
	reserved[EnvName(name)] = true
	return EnvName(name)
}

// envWarned lists the unknown names of which a launcher has warned.
var envWarned = Reserve("warned_of")

// Reported returns an environment entry which says that these unknown names have been warned of.
func Reported(unknown []string) string { return envWarned + "=" + strings.Join(unknown, ",") }

// Unreported returns the unknown names that no entry from [Reported] in environ lists.
func Unreported(unknown, environ []string) []string {
	for _, entry := range environ {
		if names, ok := strings.CutPrefix(entry, envWarned+"="); ok {
			unknown = slices.DeleteFunc(slices.Clone(unknown), func(name string) bool { return slices.Contains(strings.Split(names, ","), name) })
		}
	}
	return unknown
}

// FromEnviron returns the settings among entries of the form "KEY=value".
func FromEnviron(environ []string) []Setting {
	var settings []Setting
	for _, entry := range environ {
		key, value, _ := strings.Cut(entry, "=")
		if name, ok := strings.CutPrefix(key, envPrefix); ok && !reserved[key] {
			settings = append(settings, Setting{name, value})
		}
	}
	return settings
}

// Values holds checked settings. The zero Values gives every parameter its default.
type Values struct{ text map[string]string }

// Text returns a parameter's value as it was given.
func (v Values) Text(name string) string {
	if text, ok := v.text[name]; ok {
		return text
	}
	return rows[name].Default
}

// Environ returns the settings that were given, as FromEnviron takes them.
func (v Values) Environ() (environ []string) {
	for name, text := range v.text {
		environ = append(environ, EnvName(name)+"="+text)
	}
	return environ
}

// Resolve checks settings, of which later ones win. Names ignore letter case, and an empty value
// stands for the default. It also returns the names that no parameter has.
func Resolve(settings ...Setting) (v Values, unknown []string, err error) {
	given := map[string]string{}
	for _, s := range settings {
		given[strings.ToLower(strings.TrimSpace(s.Name))] = strings.TrimSpace(s.Value)
	}
	v.text = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		row, known := rows[name]
		text := given[name]
		switch {
		case !known:
			unknown = append(unknown, name)
		case text != "":
			if err := row.check(text); err != nil {
				return Values{}, nil, core.Invalidf("parameter %s=%.80q: %w", name, text, err)
			}
			v.text[name] = text
		}
	}
	return v, unknown, nil
}

// ResolveSome is Resolve for the settings in environ that have one of some names. The others are not checked.
func ResolveSome(environ []string, names ...string) (Values, error) {
	v, _, err := Resolve(slices.DeleteFunc(FromEnviron(environ), func(s Setting) bool { return !slices.Contains(names, strings.ToLower(s.Name)) })...)
	return v, err
}
