package undo

import (
	"errors"
	"slices"
	"testing"
)

func TestUndosRunOnceNewestFirstAndOnlyOnFailure(t *testing.T) {
	cause, leak := errors.New("cause"), errors.New("leak")
	var s Stack
	var ran []int
	for i, result := range []error{nil, leak, nil} {
		s.Push(func() error { ran = append(ran, i); return result })
	}
	var err error
	if s.RunIfError(&err); err != nil || ran != nil {
		t.Fatalf("after a success, ran %v and got %v", ran, err)
	}
	err = cause
	s.RunIfError(&err)
	s.RunIfError(&err)
	if !slices.Equal(ran, []int{2, 1, 0}) || !errors.Is(err, cause) || !errors.Is(err, leak) {
		t.Errorf("ran %v and got %v", ran, err)
	}
}
