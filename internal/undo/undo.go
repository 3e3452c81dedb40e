// Package undo unwinds an operation that fails partway.
package undo

import (
	"errors"
	"fmt"
	"slices"
)

// Stack holds the undo of each step taken so far. The zero value is empty.
//
// Undos take no context: they must run after the request's has ended, and each
// bounds its own time.
type Stack struct {
	steps []func() error
}

// Push adds the undo of the step that has just succeeded.
func (s *Stack) Push(step func() error) { s.steps = append(s.steps, step) }

// Run runs every undo, newest first, and returns their failures.
func (s *Stack) Run() (err error) {
	for _, step := range slices.Backward(s.steps) {
		if failed := step(); failed != nil {
			err = errors.Join(err, fmt.Errorf("undo: %w", failed))
		}
	}
	s.steps = nil
	return err
}

// RunIfError calls Run if *err is not nil, and joins the result to it. Defer it
// with the address of a named result.
func (s *Stack) RunIfError(err *error) {
	if *err != nil {
		*err = errors.Join(*err, s.Run())
	}
}
