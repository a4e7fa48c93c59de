package stuck

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
	"unicode"
)

// calls lists the volley calls that the program's goroutines are in. It reads their stacks, which shows every kind of
// wait and costs nothing until a report is wanted.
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

const module = "github.com/volley/volley"

var decorations = strings.NewReplacer("(*", "", ")", "", "[...]", "")

// exportedName formats an exported function of the root package or of package service as its documentation does. It returns "" for any other.
func exportedName(function string) string {
	name, ofRoot := strings.CutPrefix(function, module+".")
	name, ofService := strings.CutPrefix(name, module+"/service.")
	if !ofRoot && !ofService {
		return ""
	}
	name = decorations.Replace(name)
	for part := range strings.SplitSeq(name, ".") {
		if !unicode.IsUpper(rune(part[0])) {
			return ""
		}
	}
	if ofService {
		return "service." + name
	}
	return name
}
