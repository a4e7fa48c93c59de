package main

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
)

// A runFlagSet adds what mpirun's and mpiexec's flags need: several names for one flag, given with spaces between them;
// flags of two words; and flags that may follow a ":".
type runFlagSet struct {
	*flag.FlagSet
	pairs, late map[string]bool
	declareLate bool
}

func newRunFlagSet() runFlagSet {
	return runFlagSet{FlagSet: newFlags(), pairs: map[string]bool{}, late: map[string]bool{}}
}

// forAnyProgram returns the same set, to declare flags that may also stand before a later program.
func (f runFlagSet) forAnyProgram() runFlagSet {
	f.declareLate = true
	return f
}

func (f runFlagSet) value(names string, set func(string) error) {
	for name := range strings.FieldsSeq(names) {
		f.Func(name, "", set)
		f.late[name] = f.declareLate
	}
}

// pair declares a flag that takes NAME VALUE or NAME=VALUE. set gets the second form.
func (f runFlagSet) pair(name string, set func(string) error) {
	f.value(name, func(text string) error {
		if !strings.Contains(text, "=") {
			return errors.New("want NAME VALUE")
		}
		return set(text)
	})
	f.pairs[name] = true
}

func (f runFlagSet) boolean(names string, to *bool) {
	for name := range strings.FieldsSeq(names) {
		f.BoolVar(to, name, false, "")
	}
}

// action declares a flag without a value.
func (f runFlagSet) action(names string, do func()) {
	for name := range strings.FieldsSeq(names) {
		f.late[name] = f.declareLate
		f.BoolFunc(name, "", func(text string) error {
			if on, _ := strconv.ParseBool(text); !on {
				return errors.New("it takes no value")
			}
			do()
			return nil
		})
	}
}

// A boolFlag is a flag.Value that takes no word after it, as package flag defines.
type boolFlag interface{ IsBoolFlag() bool }

// parse reads the flags before one program, and returns the words after them.
func (f runFlagSet) parse(words []string, first bool) (rest []string, err error) {
	var flags []string
	for len(words) > 0 && len(words[0]) > 1 && words[0][0] == '-' && words[0] != "--" {
		spelled, _, hasValue := strings.Cut(words[0], "=")
		name := strings.TrimPrefix(spelled[1:], "-")
		declared := f.Lookup(name)
		if declared == nil {
			if advice := adviseOnFlag(name, words[1:]); advice != "" {
				return nil, fmt.Errorf("%s is not supported: %s", spelled, advice)
			}
			break // Parse refuses it, or finds that it asks for help
		}
		if !first && !f.late[name] {
			return nil, fmt.Errorf("%s is for the whole job, and goes before the first program", spelled)
		}
		flags, words = append(flags, words[0]), words[1:]
		if _, isBool := declared.Value.(boolFlag); isBool || hasValue || len(words) == 0 {
			continue
		}
		flags, words = append(flags, words[0]), words[1:]
		if value := &flags[len(flags)-1]; f.pairs[name] && !strings.Contains(*value, "=") && len(words) > 0 {
			*value, words = *value+"="+words[0], words[1:]
		}
	}
	err = f.Parse(append(flags, words...))
	return f.Args(), err
}
