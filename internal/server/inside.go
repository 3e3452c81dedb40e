package server

import (
	"context"

	"github.com/roostvm/roost/internal/frontend/sprites"
)

func serveInside(context.Context, *sprites.Config) (stop func(), err error) { return func() {}, nil }
