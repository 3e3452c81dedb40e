package mcp

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// advice puts the API's advice, which is for the command line, in terms of tools. The
// first that matches is used.
var advice = []struct {
	pattern *regexp.Regexp
	instead string
}{
	{regexp.MustCompile(`^there is no service .* in machine \S+$`), "$0; call service_list"},
	{regexp.MustCompile(`^/.*: permission denied$`), "$0; to act as root, set as_root in a file tool, or use sudo in a command"},
	{regexp.MustCompile(`^/.*: is a directory$`), "$0; call file_list"},
	{regexp.MustCompile(`run: roost list$`), "call list_sprites"},
	{regexp.MustCompile(`run: roost checkpoint list \S+$`), "call checkpoint_list"},
	{regexp.MustCompile(`(run|with): roost restart \S+$`), "call restart_sprite"},
	{regexp.MustCompile(`, or run: roost destroy \S+$`), ", or use the one that is there"},
	{regexp.MustCompile(`run: roost info \S+$`), "call get_sprite_info"},
	{regexp.MustCompile(`run: roost policy get$`), "call policy_network_get"},
	{regexp.MustCompile(`run: roost whoami$`), "ask the user for a token that may"},
	{regexp.MustCompile(`\brun: roost `), "ask the user to run: roost "},
}

func inTermsOfTools(message string) string {
	for _, a := range advice {
		if a.pattern.MatchString(message) {
			return a.pattern.ReplaceAllString(message, a.instead)
		}
	}
	return message
}

// withSequel is an error, and what the model should know whatever its cause.
type withSequel struct {
	error
	sequel string
}

func (e withSequel) Unwrap() error { return e.error }

// causeOf returns why a call was ended, in place of the broken connection that a tool
// met because of it.
func causeOf(ctx, valid context.Context, err error) error {
	cause := context.Cause(valid)
	if cause == nil && errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		cause = fmt.Errorf("the call was given up after %s; look at the sprite's state before you repeat it", callLimit)
	}
	if cause == nil {
		return err
	}
	if e, ok := errors.AsType[withSequel](err); ok {
		return withSequel{cause, e.sequel}
	}
	return cause
}

func failure(err error) *sdk.CallToolResult {
	text := inTermsOfTools(err.Error())
	if e, ok := errors.AsType[withSequel](err); ok {
		text = paragraphs(text, e.sequel)
	}
	return &sdk.CallToolResult{IsError: true, Content: []sdk.Content{&sdk.TextContent{Text: strings.ToValidUTF8(text, replacement)}}}
}
