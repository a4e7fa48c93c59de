package stuck

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"unicode"
)

// calls says which of the library's functions the program's goroutines are in. Their stacks show every kind
// of wait, a collective's or a window's as well as a receive's, at no cost until now.
func calls() []string {
	var stacks []runtime.StackRecord
	count, fits := runtime.GoroutineProfile(nil)
	for !fits {
		stacks = make([]runtime.StackRecord, 2*count)
		count, fits = runtime.GoroutineProfile(stacks)
	}
	var found []string
	for _, stack := range stacks[:count] {
		if call := outermostCall(stack.Stack()); call != "" {
			found = append(found, call)
		}
	}
	if found == nil {
		return []string{"is in no call of volley's"}
	}
	slices.Sort(found)
	var distinct list[string]
	for _, call := range found {
		distinct.add(call)
	}
	return distinct.lines(func(call string) string { return call }, "goroutines in calls")
}

func outermostCall(stack []uintptr) (call string) {
	var callee string
	frames := runtime.CallersFrames(stack)
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if callee != "" {
			call = fmt.Sprintf("is in %s, called by %s at %s:%d", callee, path.Base(frame.Function), path.Base(frame.File), frame.Line)
		}
		callee = exportedName(frame.Function)
	}
	return call
}

const rootPackage = "github.com/volley/volley."

var decorations = strings.NewReplacer("(*", "", ")", "", "[...]", "")

// exportedName gives a function of the root package as its documentation does, and is empty for any other.
func exportedName(function string) string {
	name, ours := strings.CutPrefix(function, rootPackage)
	if !ours {
		return ""
	}
	name = decorations.Replace(name)
	for part := range strings.SplitSeq(name, ".") {
		if !unicode.IsUpper(rune(part[0])) {
			return ""
		}
	}
	return name
}
