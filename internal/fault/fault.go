// Package fault carries errors that are fit to show to a user.
//
// Any other error may hold host details, so front ends log it and answer with
// a general message.
package fault

import (
	"errors"
	"fmt"
	"time"
)

// Kind says what went wrong, in terms that every front end can map to its own
// status codes.
type Kind string

// The kinds of fault. Their values are the API's error codes.
const (
	Invalid      Kind = "invalid_request"
	Unauthorized Kind = "unauthorized"
	Forbidden    Kind = "forbidden"
	NotFound     Kind = "not_found"
	Conflict     Kind = "conflict"
	NotBuilt     Kind = "image_not_built"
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
	// Count is set if there are too many of something.
	Count *Count
}

// Count tells a program which limit it has met.
type Count struct {
	// Code, if set, is a more exact error code than the kind.
	Code           string
	Limit, Current int
	// Window is the time that the limit is for, if it is a rate.
	Window time.Duration
	// RetryAfter is set if waiting that long is enough.
	RetryAfter time.Duration
}

// The codes of a Count. The first two are Sprites'.
const (
	CodeCreationRate = "sprite_creation_rate_limited"
	CodeConcurrent   = "concurrent_sprite_limit_exceeded"
	CodeDisk         = "disk_limit_exceeded"
	CodeAllowance    = "runtime_allowance_spent"
)

func (e *Error) Error() string { return e.Message }

// New returns an *Error with a formatted message.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Over returns an *Error of the kind OverLimit.
func Over(count Count, format string, args ...any) error {
	return &Error{Kind: OverLimit, Message: fmt.Sprintf(format, args...), Count: &count}
}

// CountOf returns the count of the first *Error in err's chain, or nil.
func CountOf(err error) *Count {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Count
	}
	return nil
}

// KindOf returns the kind of the first *Error in err's chain, or Internal.
func KindOf(err error) Kind {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	return Internal
}
