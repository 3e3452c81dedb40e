package server

import (
	"context"

	"github.com/roostvm/roost/internal/frontend/mcp"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/relay"
)

// mcpConfig serves the tools through the API that relayed leads to, until ctx ends.
func mcpConfig(ctx context.Context, api sprites.Config, relayed *relay.Relay) mcp.Config {
	return mcp.Config{Tokens: api.Tokens, API: relayed.Client, Version: api.Version, Stopping: ctx.Done(), Log: api.Log}
}
