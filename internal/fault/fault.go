// Package fault carries errors that are fit to show to a user.
//
// Any other error may hold host details, so front ends log it and answer with
// a general message.
package fault

import (
	"errors"
	"fmt"
)

// Kind says what went wrong, in terms that every front end can map to its own
// status codes.
type Kind string

// The kinds of fault. Their values are the API's error codes.
const (
	Invalid      Kind = "invalid_request"
	Unauthorized Kind = "unauthorized"
	NotFound     Kind = "not_found"
	Conflict     Kind = "conflict"
	Gone         Kind = "gone"
	TooLarge     Kind = "too_large"
	NoSpace      Kind = "no_space"
	OverLimit    Kind = "limit_exceeded"
	Unavailable  Kind = "unavailable"
	Internal     Kind = "internal"
)

// Error is a failure whose message names the cause and the way forward.
type Error struct {
	Kind    Kind
	Message string
}

func (e *Error) Error() string { return e.Message }

// New returns an *Error with a formatted message.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// KindOf returns the kind of the first *Error in err's chain, or Internal.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Internal
}
