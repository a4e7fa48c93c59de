package testenv

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
)

// Params calls with, such as volley.WithParam, for each name=value between spaces.
func Params[T any](settings string, with func(name, value string) T) (all []T) {
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		all = append(all, with(name, value))
	}
	return all
}

// Together calls f for 0 to n-1 at once, and returns what each gave.
func Together(n int, f func(i int) error) []error {
	errs := make([]error, n)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = f(i) })
	}
	group.Wait()
	return errs
}

// AllOrNone is Together for calls that should all succeed. An error calls cancel, so that the others stop waiting.
func AllOrNone(n int, cancel context.CancelFunc, f func(i int) error) error {
	return errors.Join(Together(n, func(i int) error {
		if err := f(i); err != nil {
			cancel()
			return fmt.Errorf("rank or goroutine %d: %w", i, err)
		}
		return nil
	})...)
}
